"""Real processes: workers, Ray, `flwr run`, the wheel, and being killed."""

import contextlib
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import psutil
import pytest
from support import FLAGS, ROOT, audit, command, people, run, table_bytes, wait_until

import fedfair
from fedfair.base.registry import registered
from fedfair.engines import flwr_run
from fedfair.engines.ray import private_home
from fedfair.engines.runtime import free_port
from fedfair.engines.supervisor import supervised

ALL = sorted(registered("strategy"))


@pytest.fixture(autouse=True)
def table(in_scratch_folder):
    people().to_csv("people.csv", index=False)
    shutil.copy(ROOT / "tests" / "support" / "plugins.py", ".")


def arguments(out, *more, rounds=4):
    quick = "--seeds", 2, "--rounds", rounds, "--set", "explain.enabled=false"
    return "audit", "--data", "people.csv", *FLAGS, *quick, "--workers", 2, "--out", out, *more


def alive(processes):
    found = []
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def watch(process, until):
    """Everything that the process starts until the condition holds."""
    seen, parent = set(), psutil.Process(process.pid)

    def look():
        with contextlib.suppress(psutil.NoSuchProcess):
            seen.update(parent.children(recursive=True))
        return until()

    wait_until(look, 240)
    return seen


def training():
    return any(b"Progress" in path.read_bytes() for path in Path().glob("*/.scratch/*/*.jsonl"))


def test_workers_give_the_tables_of_one_process():
    options = {"table": people([300] * 5), "explain": True, "seeds": 2, "without": "site-01"}
    options["strategy"] = "fedavg,no-harm"
    assert table_bytes(audit(**options, workers=2).path) == table_bytes(audit(**options).path)


def test_a_run_killed_outright_resumes_to_the_same_tables():
    # The loop checkpoints every ten seconds, so it is hurried to let the run be short.
    Path("hurried.py").write_text(
        "from fedfair_strategies import fedavg\nfrom fedfair_strategies.server import loop\n"
        "loop.CHECKPOINT_SECONDS = 0.05\n"
        "class FedAvg(fedavg.FedAvg): pass"
    )
    options = "--strategy", "hurried:FedAvg"
    process = subprocess.Popen(command(*arguments("killed", *options, rounds=250)))
    workers = watch(process, lambda: len(list(Path("killed/checkpoints").glob("*.msgpack"))) >= 6)
    process.kill()
    assert process.wait() == -signal.SIGKILL
    assert len(workers) == 1  # the command itself is the other
    wait_until(lambda: not alive(workers), 10)
    assert not Path("killed/metrics.csv").exists()

    resumed = run(*arguments("killed", *options, rounds=250))
    assert "Resuming" in resumed.stderr
    whole = audit(
        "people.csv", {"model.hidden": 32}, strategy="hurried:FedAvg", rounds=250, seeds=2
    )
    assert table_bytes("killed") == table_bytes(whole.path)


def test_a_failure_in_a_worker_is_reported():
    with pytest.raises(fedfair.RunError, match="Party 'site-01' failed"):
        audit(strategy="plugins:Saboteur", workers=2)
    with pytest.raises(fedfair.RunError, match="A worker process crashed"):
        audit(strategy="plugins:Crash", workers=2)
    with pytest.raises(fedfair.RunError, match="Free some"):
        audit(strategy="plugins:NoRoom", workers=2)


@pytest.mark.slow
def test_the_wheel_runs_on_ray_with_the_local_tables_and_leaves_no_process(tmp_path):
    ignored = shutil.ignore_patterns(".*", "build", "tests", "*.egg-info", "__pycache__")
    shutil.copytree(ROOT, "source", ignore=ignored)
    subprocess.run(
        [sys.executable, "-m", "build", "-wnx", "source"], check=True, capture_output=True
    )
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "venv"], check=True)
    python, (site,) = tmp_path / "venv/bin/python", tmp_path.glob("venv/lib/*/site-packages")
    install = (
        "pip",
        "--python",
        python,
        "install",
        "-q",
        "--no-deps",
        *Path("source/dist").iterdir(),
    )
    subprocess.run([sys.executable, "-m", *install], check=True)
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    Path("strategies.py").write_text("raise SystemExit('shadowed')")
    Path("coverage").mkdir()  # which numba would import, if it could
    where = subprocess.check_output([python, "-P", "-c", "import fedfair; print(fedfair.__file__)"])
    assert str(site) in where.decode()
    assert b"acs-income" in subprocess.check_output(["venv/bin/fedfair", "list"])

    path = f"{sysconfig.get_path('scripts')}:{os.environ['PATH']}"
    on_ray = [
        "venv/bin/fedfair",
        *map(str, arguments("ray", "--engine", "ray", "--strategy", ",".join(ALL))),
    ]
    process = subprocess.Popen(on_ray, env=os.environ | {"PATH": path})
    started = watch(process, lambda: process.poll() is not None)
    assert process.returncode == 0
    assert len(started) > 5
    assert not alive(started)
    assert Path("ray/report.html").exists()
    assert table_bytes("ray") == table_bytes(
        audit("people.csv", {"model.hidden": 32}, seeds=2, strategy=ALL).path
    )


@pytest.mark.slow
def test_ray_attaches_to_a_cluster_and_uses_both_of_its_nodes(monkeypatch):
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    with tempfile.TemporaryDirectory(dir="/tmp") as home, socket.socket() as sink:
        # Even with usage statistics off, a cluster reports once. This port of ours takes nothing.
        sink.bind(("127.0.0.1", 0))
        environment = private_home(Path(home)) | {"NOTES": str(Path.cwd())}
        environment["RAY_USAGE_STATS_REPORT_URL"] = f"http://127.0.0.1:{sink.getsockname()[1]}"
        log, script = Path("cluster.log"), str(ROOT / "tests" / "support" / "ray_cluster.py")
        log.touch()
        with supervised([sys.executable, script], log, environment, grace=10):
            address = wait_until(lambda: re.search(r"address (\S+)\n", log.read_text()))[1]
            on_cluster = "--engine", "ray", "--ray-address", address, "--client-gpus", 0.5
            done = run(
                *arguments("ray", *on_cluster, "--set", "model.factory=plugins:noting_its_node")
            )
    assert done.returncode == 0, done.stderr
    assert sorted(path.name for path in Path().glob("*-gpu*")) == ["head-gpu0", "second-gpu0"]
    expected = audit("people.csv", {"model.factory": "plugins:noting_its_node"}, seeds=2)
    assert Path("ray/influence.csv").read_bytes() == (expected.path / "influence.csv").read_bytes()


@pytest.mark.newest
@pytest.mark.slow
def test_a_failure_on_ray_is_a_failed_run_that_names_the_party():
    done = run(*arguments("run", "--engine", "ray", "--strategy", "plugins:Saboteur"))
    assert done.returncode == 1
    assert "Error: Party 'site-01' failed: ValueError" in done.stderr


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.slow
def test_a_stopped_ray_run_leaves_no_process(stop):
    process = subprocess.Popen(
        command(*arguments("run", "--engine", "ray", rounds=5000)),
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    started = watch(process, training)
    assert any(each.name() == "raylet" for each in alive(started))
    process.send_signal(stop)
    assert process.wait(30) != 0
    wait_until(lambda: not alive(started), 0 if stop == signal.SIGINT else 20)


@pytest.mark.newest
def test_make_flwr_run_writes_a_report_and_leaves_nothing_behind(tmp_path):
    (home := tmp_path / "home").mkdir()
    config = f"out='{tmp_path / 'run'}' set='seeds=1 rounds=3 explain.enabled=false'"
    process = subprocess.Popen(
        ["make", "-o", "install", "flwr-run", f"BIN={Path(sys.executable).parent}"],
        cwd=ROOT,
        env=os.environ | {"HOME": str(home), "CONFIG": config},
    )
    started = watch(process, lambda: process.poll() is not None)
    assert process.returncode == 0 and started and not alive(started)
    assert "Synthetic data" in (tmp_path / "run/report.html").read_text()
    assert not list(home.iterdir())


@pytest.mark.slow
def test_flwr_run_returns_the_status_of_an_audit_that_fails(capsys):
    assert flwr_run.main(str(ROOT), f"out='{Path('run').absolute()}' set='rounds=none'") == 2
    assert "rounds" in capsys.readouterr().err


@pytest.mark.newest
@pytest.mark.slow
def test_the_example_app_is_audited_under_flwr_run(tmp_path):
    app = shutil.copytree(ROOT / "examples" / "clinics", tmp_path / "clinics")
    environment = os.environ | private_home(tmp_path) | {"RAY_TMPDIR": "/tmp"}
    environment["FLWR_LOCAL_SUPERLINK_HTTP_API_PORT"] = str(free_port())
    blocks = re.findall(
        r"```sh\n(.*?)```", (ROOT / "docs/how-to/flower-apps.md").read_text(), re.DOTALL
    )
    (script,) = (block for block in blocks if "flwr run ." in block)
    process = subprocess.Popen(["bash", "-ec", script], cwd=app, env=environment)
    for each in alive(watch(process, lambda: process.poll() is not None)):
        with contextlib.suppress(psutil.NoSuchProcess):
            each.kill()  # Flower leaves its SuperLink running
    result = fedfair.load(app / "audit")
    assert result.sources.query("metric == 'dp_gap'").party.iloc[0] == "0"
    assert result.models == ["standalone", "fedavg", "local-update"] and result.report.exists()


@pytest.mark.slow
def test_the_run_that_compiles_the_kernel_equals_one_that_finds_it_cached(tmp_path):
    brief = "--seeds", 1, "--rounds", 2, "--workers", 1, "--set", "explain.enabled=false"
    for out in ("fresh", "cached"):
        subprocess.run(
            command("audit", "--data", "people.csv", *FLAGS, *brief, "--out", out),
            env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "numba")},
            check=True,
        )
    assert table_bytes("fresh") == table_bytes("cached")
