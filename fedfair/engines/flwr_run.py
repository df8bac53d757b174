"""Runs `flwr run` for `make flwr-run`, with a temporary Flower home and SuperLink of its own."""

import sys
import tempfile
from pathlib import Path

from fedfair.engines.ray import has_ended, new_home, private_home, submit
from fedfair.engines.runtime import OUTCOME_VARIABLE
from fedfair.runs.journal import Done, Failure, Journal


def main(app: str, config: str = "") -> int:
    """Run the Flower app in the folder `app`, and return the audit's exit status.

    That is read from the audit's journal, since `flwr run` exits with 0 whatever happens.
    """
    with tempfile.TemporaryDirectory() as scratch:
        log, outcome, home = Path(scratch, "log"), Path(scratch, "outcome"), new_home()
        environment = private_home(home) | {OUTCOME_VARIABLE: str(outcome)}
        arguments = [app, "--federation-config", "client-resources-num-cpus=1"]
        journal = Journal(outcome)
        with log.open("a+", errors="replace") as said:

            def ended() -> bool:
                print(said.read(), end="", flush=True)
                return has_ended(journal)

            submit(arguments + ["-c", config] * bool(config), home, environment, log, ended)
            ended()
        for entry in Journal(outcome).news():
            if isinstance(entry, Failure):
                print(f"Error: {entry.message}", file=sys.stderr)
                return 2 if entry.bad_input else 1
            if isinstance(entry, Done):
                print(f"Done. Open {entry.report}")
                return 0
    print("Error: Flower's runtime stopped before the audit ended.", file=sys.stderr)
    return 1


if __name__ == "__main__":
    try:
        sys.exit(main(*sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
