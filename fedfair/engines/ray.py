"""The Ray engine: `flwr run` against a SuperLink that belongs to this run alone."""

import os
import tempfile
from pathlib import Path

from platformdirs import user_cache_path

from fedfair.cache import cache_folder
from fedfair.children import child
from fedfair.errors import RunError
from fedfair.flower_runtime import flower_environment, write_app
from fedfair.journal import Done
from fedfair.plan import Plan


def run(plan: Plan) -> None:
    workers = min(plan.workers, len(plan.parties))
    federation = (
        f"num-supernodes={workers} client-resources-num-cpus=1 init-args-num-cpus={workers}"
    )
    log = plan.folder.path / "ray.log"
    # A short path, since Ray puts sockets under it and those are limited to about 100 bytes.
    home = Path(tempfile.mkdtemp(prefix="ff", dir="/tmp" if os.name == "posix" else None))
    write_app(home / "fedfair", plan.path)
    arguments = str(home), federation, str(log), str(plan.journal.path)
    with child("fedfair.engines.superlink", *arguments, environment=private_home(home)) as link:
        link.wait()
    plan.journal.raise_failure()
    # `flwr run` exits with 0 even when the app fails, so only the app's own word counts.
    if Done() not in plan.journal.news():
        raise RunError(f"Flower's runtime stopped before the audit ended. See {log}.")


def private_home(home: Path) -> dict[str, str]:
    """An environment in which Flower and Ray keep their state under `home` and stay offline."""
    # Without this file Ray queries cloud metadata addresses, even with usage statistics off.
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    return flower_environment(home / "flwr") | {
        "HOME": str(home),
        "XDG_CACHE_HOME": str(user_cache_path()),
        "FEDFAIR_CACHE": str(cache_folder()),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # binds to loopback, on Linux too
        "RAY_TMPDIR": str(home),
        "RAY_ADDRESS": "local",
    }
