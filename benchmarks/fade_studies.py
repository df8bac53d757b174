"""FADE's studies: the mean over three seeds, on test rows."""

import argparse
from pathlib import Path
from typing import Any

import pandas as pd

import fedfair
from fedfair.config.loading import resolve

Run = tuple[dict[str, Any], dict[str, dict[str, Any]]]  # settings, and models by name

ADULT = resolve("fade-adult", {}).settings["fade"] | {"strategy": "fade"}
DANN = resolve("fade-digits", {}).settings["fade-dann"]
CDAN = DANN | {"condition": "predictions"}
# Users of the rarer sex hold more rows each, so the imbalance shows when users weigh the same.
WEIGHTINGS = {
    "by-user": ADULT | {"weighting": "parties"},
    "by-user-squared": ADULT | {"weighting": "parties", "loss": "squared"},
    "by-rows": ADULT,
    "by-rows-squared": ADULT | {"loss": "squared"},
    "by-group": ADULT | {"weighting": "groups"},
}
STUDIES: dict[str, dict[str, Run]] = {
    "imbalance": {
        f"{women} women and {20 - women} men": (
            {"data.options": {"female_users": women, "male_users": 20 - women}},
            WEIGHTINGS,
        )
        for women in (2, 18)
    },
    "local-steps": {
        "10 local steps": (
            {"training.local_steps": 10, "training.learning_rate": 0.05, "rounds": 200},
            {"fedavg": {}, "fade": ADULT | {"discriminator_rate": 1, "momentum": 0.5}},
        )
    },
    "equalized-odds": {"by label": ({}, {"fade-labels": ADULT | {"condition": "labels"}})},
    "non-iid": {
        "targets with classes of their own and two users a round": (
            {"data.options.by_class": True, "training.parties_per_round": 2},
            {"fade-dann": DANN, "fade-cdan": CDAN, "fade-central": CDAN | {"central": True}},
        ),
        "IID targets and two users a round": (
            {"training.parties_per_round": 2},
            {"fade-cdan": CDAN},
        ),
    },
}


def summary(result: fedfair.Result) -> pd.DataFrame:
    pooled = result.metrics.query("party == '(all)'").groupby("model")
    by_group = result.groups.query("party == '(all)'").pivot(index="model", columns="group")
    probes = result.probes.groupby("model")[["probe_auc", "collapse"]].mean()
    columns = [pooled[["accuracy", "dp_gap", "eo_gap"]].mean(), by_group["accuracy"], probes]
    return pd.concat(columns, axis=1).loc[result.strategies].dropna(axis=1, how="all")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=STUDIES)
    parser.add_argument("data", type=Path, help="the folder of digits for non-iid, else of Adult")
    parser.add_argument("--out", type=Path, default=Path("runs/fade-studies"))
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    for title, (settings, models) in STUDIES[options.study].items():
        result = fedfair.audit(
            "fade-digits" if options.study == "non-iid" else "fade-adult",
            data=options.data,
            strategy=list(models),
            influence="off",
            set={"explain.enabled": False, "sweep": {}, "settings": models, **settings},
            workers=options.workers,
            out=options.out / title.replace(" ", "-"),
            report=False,
        )
        print(title, summary(result).round(3).to_string(), sep="\n", flush=True)


if __name__ == "__main__":
    main()
