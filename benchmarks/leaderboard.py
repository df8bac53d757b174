"""Every method, with one tuning budget, on four data sets. It rewrites the manual's leaderboard.

    python benchmarks/leaderboard.py DATA

DATA holds acs/ACSIncome_2018.parquet, adult/, stroke/stroke.csv and sparcs/sparcs.csv. The runs are
kept under runs/leaderboard, and resume. `--trial` checks the script on one round and one seed, and
prints its tables in place of rewriting the manual.
"""

import argparse
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd
from methods import STATES

import fedfair
from fedfair.data.rows import POOLED
from fedfair.datasets.adult import people
from fedfair.report.text.words import model_name

PAGE = Path(__file__).parents[1] / "docs/explanation/results.md"
ROUNDS, SEEDS, TOLERANCE = 30, 3, 0.025
LEAST_ROWS = 100  # of a subgroup that may be named as the worst served
# Each method's main setting, with three values around its default. Some have no such setting.
TUNED: dict[str, dict[str, list[Any]]] = {
    "fedavg": {},
    "fednova": {},
    "fedprox": {"mu": [0.001, 0.01, 0.1]},
    "scaffold": {"strength": [0.25, 0.5, 1]},
    "fedopt": {"learning_rate": [0.003, 0.01, 0.03]},
    "mime": {"beta": [0, 0.5, 0.9]},
    "ditto": {"pull": [0.1, 1, 3]},
    "qffl": {"q": [0.01, 0.1, 1]},
    "reweigh-local": {"strength": [0.5, 1, 2]},
    "reweigh-global": {"strength": [0.5, 1, 2]},
    "scale-sensitive": {"factor": [0, 0.1, 0.5]},
    "fairfed": {"beta": [0.3, 1, 3]},
    "fedfb": {"alpha": [0.003, 0.01, 0.03]},
    "fairgrad": {"rate": [0.07, 0.2, 0.6]},
    "fedminmax": {"rate": [0.02, 0.05, 0.15]},
    "fade": {"strength": [0.3, 1, 3]},
    "local-update": {},
    "thresholds": {"budget": [0, 0.01, 0.03]},
    "logofair": {"local_bound": [0.01, 0.03, 0.1]},
    "no-harm": {"budget": [None, 0, 0.03]},
}


def studies(data: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    census = {"experiment": "acs-income", "data": data / "acs" / "ACSIncome_2018.parquet"}
    yield "Census income, ten states", census | {"set": {"data.parties": STATES}}
    adult = {"data": people(data / "adult"), "label": "income", "sensitive": "sex,race"}
    dealt = {"data.partition": {"by": "attribute", "parties": 5, "alpha": 0.5}}
    yield "Adult, five parties", adult | {"threshold": 0.5, "set": dealt | {"data.drop": "fnlwgt"}}
    stroke = {"data": data / "stroke" / "stroke.csv", "party": "COUNTRY", "label": "died14"}
    ages = {"sensitive": "SEX,AGE", "set": {"data.bands.AGE": "65,80"}}
    yield "The stroke trial, eight countries", stroke | ages
    sparcs = {"data": data / "sparcs" / "sparcs.csv", "party": "hospital", "label": "nursing_home"}
    # Sex comes first, as in the other tables, since every method aims at the first attribute.
    groups = {"sensitive": "sex,race", "set": {"data.drop": "days,area"}}
    yield "SPARCS, twelve hospitals", sparcs | groups


def run(title: str, study: dict[str, Any], options: argparse.Namespace) -> fedfair.Result:
    shared = {"accuracy_tolerance": TOLERANCE, "explain.enabled": False}
    sweep = {"sweep": {name: values for name, values in TUNED.items() if values}}
    return fedfair.audit(
        **study | {"set": study["set"] | shared | sweep | {"standalone": "same"}},
        strategy=list(TUNED),
        rounds=1 if options.trial else ROUNDS,
        seeds=1 if options.trial else SEEDS,
        influence="off",
        workers=options.workers,
        out=options.out / (re.sub(r"\W+", "-", title.lower()) + "-trial" * options.trial),
        report=not options.trial,
    )


def worst_served(served: pd.DataFrame) -> str:
    """Say who has the clearest loss of net benefit, given one model's rows of `served`.

    The largest loss would nearly always be the noise of some tiny subgroup, so the losses are
    ranked by their p-values.
    """
    wanted = (served["measure"] == "net_benefit") & (served["rows"] >= LEAST_ROWS)
    judged = served[wanted].dropna(subset="benefit")
    losses = judged[judged["benefit"] < 0].sort_values(["p_value", "benefit"])
    if losses.empty:
        return "" if judged.empty else "Nobody"
    worst = losses.iloc[0]
    who = "Everyone" if worst.attribute == POOLED else f"{worst.attribute} = {worst.group}"
    where = "overall" if worst.party == POOLED else f"at {worst.party}"
    clear = "**clear**" if losses["discovery"].eq(True).fillna(False).iloc[0] else "not clear"
    return f"{who} {where}: {100 * worst.benefit:.1f}, {clear}"


def standings(result: fedfair.Result) -> Iterator[list[str]]:
    first, second = result.experiment.data.sensitive
    header = "Accuracy", "AUROC", "DP", "Worst party", "EO", f"DP by {second}", "Worse"
    yield ["Method", "Chosen", *header, "Against `no-harm`", "Worst served"]
    pairs = result.read("contrasts", attribute=first, metric="dp_gap", second="no-harm")
    against = pairs.set_index("first")["verdict"].map({"worse": "narrower", "better": "wider"})
    served = result.served
    for strategy, rows in result.leaderboard.groupby("strategy", sort=False):
        cells = rows.set_index(["attribute", "metric"])
        aimed, level = cells.loc[first, "dp_gap"], cells["level"]
        own = [level[first, each] for each in ("accuracy", "auroc", "dp_gap")]
        figures = *own, aimed.worst_gap, level[first, "eo_gap"], level[second, "dp_gap"]
        yield [
            f"`{strategy}`" if strategy in TUNED else model_name(strategy),
            aimed.model.removeprefix(strategy).strip("()"),
            *(f"{100 * each:.1f}" for each in figures),
            "" if pd.isna(aimed.worse) else f"{aimed.worse:.0f}",
            against.dropna().get(strategy, ""),
            worst_served(served[served["model"] == aimed.model]),
        ]


def terms(result: fedfair.Result) -> Iterator[list[str]]:
    yield ["Method", "What leaves a party", "Needs the group to predict"]
    for strategy, model in result.leaderboard.groupby("strategy", sort=False).model.first().items():
        if strategy in TUNED:
            about = result.manifest["strategies"][model]
            yield [f"`{strategy}`", about["discloses"], "Yes" if about["uses_offsets"] else "No"]


def markdown(rows: Iterable[list[str]]) -> str:
    header, *body = (f"| {' | '.join(row)} |" for row in rows)
    return "\n".join([header, "|---" * header.count(" |") + "|", *body])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path, help="the folder of the four data sets")
    parser.add_argument("--out", type=Path, default=Path("runs/leaderboard"))
    parser.add_argument("--workers", type=int)
    parser.add_argument("--trial", action="store_true", help="run briefly, and only print")
    options = parser.parse_args()
    results = {title: run(title, study, options) for title, study in studies(options.data)}
    tables = [f"### {title}\n\n{markdown(standings(each))}" for title, each in results.items()]
    tables.append(f"### What each method asks\n\n{markdown(terms(next(iter(results.values()))))}")
    if options.trial:
        print(*tables, sep="\n\n")
        return
    before, mark, rest = PAGE.read_text().partition("<!-- leaderboard -->\n")
    after = rest[rest.index("<!-- end -->") :]
    PAGE.write_text(before + mark + "\n" + "\n\n".join(tables) + "\n\n" + after)


if __name__ == "__main__":
    main()
