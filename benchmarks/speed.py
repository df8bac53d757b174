"""fedfair beside plain PyTorch and a stock Flower app, on ACSIncome and the same cores.

The slow ones run a few rounds, and are scaled to 200.
"""

import argparse
import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import fedfair
from fedfair.engines.ray import private_home

from watching import audit, watch

HERE, ROUNDS, SEEDS = Path(__file__).parent, 200, 5
UNEXPLAINED, IN_PYTORCH = ("--set", "explain.enabled=false"), ("--set", "model.backend=torch")
TRAINING_ONLY = "--seeds", 1, *UNEXPLAINED


def agreement(name: str, theirs: dict[str, Any], result: fedfair.Result) -> None:
    ours = result.metrics.query("attribute == 'SEX' and party != '(all)'").groupby("model")
    means = ours[["accuracy", "dp_gap"]].mean()
    apart = max(np.abs(means.loc[m] - theirs[m]).max() for m in means.index if m in theirs)
    influence = result.influence.query("attribute == 'SEX' and metric == 'dp_gap'")["influence"]
    r = np.corrcoef(influence, theirs["influence"])[0, 1]
    print(f"    against {name}: mean accuracy and gap within {apart:.4f}, influence r = {r:.4f}")
    if apart > 0.005 or r < 0.98:
        raise SystemExit("They disagree.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a prepared ACSIncome table")
    parser.add_argument("--slow-rounds", type=int, default=6)
    options = parser.parse_args()
    data, few = options.data.absolute(), options.slow_rounds
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch:  # Ray needs a short path
        home, others = Path(scratch), {}
        for name, script, cores in (("(a)", "plain_pytorch", 1), ("(b)", "stock_flower", 2)):
            out = home / f"{script}.json"
            usage = watch(
                HERE / f"{script}.py",
                data,
                few,
                out,
                out=out,
                cores=cores,
                environment=private_home(home),
            )
            others[name] = json.loads(out.read_text())
            seconds = others[name]["seconds_a_round"]
            print(f"{name} {script}, {cores} core(s), {few} rounds: {usage}")
            print(f"    {seconds:.2f} s a round")
        plain, stock = (each["seconds_a_round"] for each in others.values())

        for label, backend in (("kernel", ()), ("PyTorch", IN_PYTORCH)):
            usage = audit(data, home / label, 1, *TRAINING_ONLY, "--rounds", few, *backend)
            print(f"(c) {label} path, 1 core, {few} rounds: {usage}")
            for name, theirs in others.items():
                agreement(name, theirs, fedfair.load(home / label))

        for seeds, rounds in ((1, 50), (SEEDS, 20)):
            more = "--seeds", seeds, "--rounds", rounds, *UNEXPLAINED, *IN_PYTORCH
            usage = audit(data, home / f"pytorch-{seeds}", 1, *more)
            print(f"(c) PyTorch path, 1 core, {seeds} seed(s), {rounds} rounds: {usage}")
            print(f"    training is {plain * rounds * seeds / usage.phases['training']:.1f}x (a)")

        usage = audit(data, home / "one-seed", 1, *TRAINING_ONLY)
        print(f"(c) one seed, three models and exact influence, 1 core: {usage}")
        print(f"    training is {plain * ROUNDS / usage.phases['training']:.0f}x (a)")

        usage = audit(data, home / "few-rows", 1, *TRAINING_ONLY, "--set", "split.max_rows=100")
        print(f"(c) the same with 100 rows a party, and so hardly any arithmetic: {usage}")

        usage = audit(data, home / "on-ray", 2, *TRAINING_ONLY, "--engine", "ray")
        same = (home / "on-ray/influence.csv").read_bytes() == (
            home / "one-seed/influence.csv"
        ).read_bytes()
        print(f"(c) the same on Ray, 2 cores: {usage}")
        ratio = stock * ROUNDS / usage.phases["training"]
        print(f"    a round is {ratio:.1f}x (b); the same tables as local: {same}")

        one, two = (audit(data, home / f"whole-{cores}", cores) for cores in (1, 2))
        print(f"(c) the whole audit, 1 core: {one}")
        print(f"    {plain * ROUNDS * SEEDS / one.seconds:.1f}x (a)")
        print(f"(c) the whole audit, 2 cores: {two}")
        print(f"    {one.seconds / two.seconds:.2f}x from the second core")

        words, out = ("-P", "-m", "fedfair", "audit", "demo"), home / "demo"
        demo = watch(*words, "--out", out, out=out, cores=2)
        print(f"(c) the demo, 2 cores: {demo}")
        print(f"    its answers are printed after {demo.seconds - demo.phases['report']:.1f} s")


if __name__ == "__main__":
    main()
