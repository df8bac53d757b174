"""Seconds a round for three sites over TLS, beside a stock Flower PyTorch client's.

The coordinator and the sites share this machine's cores.
"""

import os
import shutil
import subprocess
import time
from datetime import datetime
from pathlib import Path

import numpy as np

from fedfair.datasets.demo import PARTIES
from fedfair.deploy.control import Control, UnreachableError
from fedfair.deploy.folders import FederationFolder
from fedfair.engines.runtime import flower_environment, free_port

from one_machine import DEPLOY, deploy, federation, start

SITES, ROUNDS = PARTIES[:3], 30


def ours() -> None:
    with federation(SITES) as stack:
        for seeds in (1, 5):
            options = "--set", f"seeds={seeds}", "--set", f"rounds={ROUNDS}"
            Path(f"{seeds}.yaml").write_text(deploy("study", "demo", *options))
        for name in SITES:
            start(stack, [*DEPLOY, "join", name, "--study", "1.yaml", "--study", "5.yaml"])
        for seeds in (1, 5):
            deploy("run", f"{seeds}.yaml", "--out", f"run-{seeds}")
            lines = Path("sites", SITES[0], "sent.log").read_text().splitlines()
            trained = [line for line in lines if "change to the model" in line][-ROUNDS:]
            times = [datetime.fromisoformat(line[:19]).timestamp() for line in trained]
            print(f"fedfair, {seeds} seed(s): {np.diff(times).mean():.2f} s a round", flush=True)


def stock() -> None:
    """On Flower's own SuperNodes, since a site's node would not run it."""
    app = Path(__file__).parent.absolute() / "stock_deployed"
    with federation(SITES) as stack:
        folder = FederationFolder(Path("federation").absolute())
        environment = os.environ | flower_environment(folder.path / "flower")
        environment["FLWR_SUPEREXEC_TASK_POLL_INTERVAL"] = "0.25"
        while len(_registered(folder)) < len(SITES):
            time.sleep(1)
        for name in SITES:
            node = ["flower-supernode", "--superlink", folder.settings().address]
            node += ["--root-certificates", str(folder.authority), "--port", str(free_port())]
            node += ["--auth-supernode-private-key", f"sites/{name}/key", "--host", "127.0.0.1"]
            start(stack, node, environment)
        command = ["flwr", "run", shutil.copytree(app, "stock-deployed"), "--stream"]
        said = subprocess.check_output(command, env=environment, text=True).splitlines()
        print("Stock FedAvg, training only:", next(line for line in said if "s a round" in line))


def _registered(folder: FederationFolder) -> list[str]:
    try:
        return list(Control(folder).nodes())
    except UnreachableError:
        return []


if __name__ == "__main__":
    ours()
    stock()
