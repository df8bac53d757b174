"""A coordinator and its sites as processes on this machine, over TLS."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, chdir, contextmanager
from pathlib import Path

import pandas as pd

import fedfair
from fedfair.engines.runtime import free_port

DEPLOY = [sys.executable, "-P", "-m", "fedfair", "deploy"]


def deploy(*words: object) -> str:
    return subprocess.check_output([*DEPLOY, *map(str, words)], text=True)


@contextmanager
def federation(sites: Sequence[str]) -> Iterator[ExitStack]:
    """In a temporary folder, with the sites admitted. What is started on the stack ends with it."""
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch), ExitStack() as stack:
        deploy("init", f"localhost:{free_port()}")
        for name in sites:
            deploy("key", name)
        deploy("admit", *(f"{name}.pub" for name in sites))
        start(stack, [*DEPLOY, "serve"])
        yield stack


def start(
    stack: ExitStack, command: Sequence[str], environment: dict[str, str] | None = None
) -> None:
    quiet = subprocess.DEVNULL
    process = stack.enter_context(
        subprocess.Popen(command, stdout=quiet, stderr=quiet, env=environment)
    )
    stack.callback(process.terminate)


def audits(
    table: pd.DataFrame,
    party: str,
    roles: str,
    studies: dict[str, str],
    joining: Sequence[str] = (),
) -> Iterator[fedfair.Result]:
    """Each party is a site with its own file. `studies` has each one's settings, by its name."""
    with federation(sites := sorted(table[party].unique())) as stack:
        table.to_csv("all.csv", index=False)
        drafted = deploy("schema", "--data", "all.csv", "--party", party, *roles.split())
        Path("draft.yaml").write_text(drafted)
        for name, settings in studies.items():
            options = (word for each in settings.split() for word in ("--set", each))
            Path(f"{name}.yaml").write_text(deploy("study", "draft.yaml", *options))
        approved = [word for name in studies for word in ("--study", f"{name}.yaml")]
        for site in sites:
            table[table[party] == site].to_csv(f"{site}.csv", index=False)
            start(stack, [*DEPLOY, "join", site, "--data", f"{site}.csv", *approved, *joining])
        for name in studies:
            deploy("run", f"{name}.yaml", "--out", name)
            yield fedfair.load(Path(name).absolute())
