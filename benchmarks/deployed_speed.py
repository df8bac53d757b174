"""Seconds a round on real SuperNodes over TLS, beside a stock Flower PyTorch client's.

The coordinator and three sites share this machine's cores.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path

import numpy as np

from fedfair.data.demo import PARTIES
from fedfair.flower_runtime import flower_environment, free_port

SITES, ROUNDS = PARTIES[:3], 6
DEPLOY = [sys.executable, "-P", "-m", "fedfair", "deploy"]


def seconds_a_round(seeds: int) -> float:
    """From a site's own log."""
    options = f"--seeds {seeds} --rounds {ROUNDS} --set explain.enabled=false --out run-{seeds}"
    subprocess.run([*DEPLOY, "run", "demo", *options.split()], check=True, capture_output=True)
    lines = Path("sites", SITES[0], "sent.log").read_text().splitlines()[-ROUNDS - 2 : -2]
    return float(np.diff([datetime.fromisoformat(line[:19]).timestamp() for line in lines]).mean())


def stock_seconds_a_round() -> str:
    app = shutil.copytree(Path(__file__).parent / "stock_deployed", "stock-deployed")
    environment = os.environ | flower_environment(Path("federation/flower").absolute())
    said = subprocess.check_output(["flwr", "run", app, "--stream"], env=environment, text=True)
    return next(line for line in said.splitlines() if "s a round" in line)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        os.chdir(scratch)
        steps = [["init", f"localhost:{free_port()}"], *(["key", name] for name in SITES)]
        for step in (*steps, ["admit", *(f"{name}.pub" for name in SITES)]):
            subprocess.run([*DEPLOY, *step], check=True, capture_output=True)
        for step in (["serve"], *(["join", name] for name in SITES)):
            daemon = stack.enter_context(
                subprocess.Popen([*DEPLOY, *step], stdout=subprocess.DEVNULL)
            )
            stack.callback(daemon.terminate)
        for seeds in (1, 5):
            print(f"fedfair, {seeds} seed(s): {seconds_a_round(seeds):.1f} s a round", flush=True)
        print(f"Stock FedAvg, training only: {stock_seconds_a_round()}")


if __name__ == "__main__":
    main()
