"""The compose file, with each service's own command run as a process in place of a container."""

import contextlib
import graphlib
import os
import re
import shutil
import subprocess
from importlib.metadata import version

import pytest
import yaml
from machines import Machine, finish
from support import ROOT, command, table_bytes

import fedfair
from fedfair.config.loading import built_in
from fedfair.engines.runtime import free_port

COMPOSE = ROOT / "docker" / "compose.yaml"
SERVICES = yaml.safe_load(COMPOSE.read_text())["services"]


def test_compose_accepts_the_file():
    if not shutil.which("docker-compose"):
        pytest.skip("docker-compose is not installed")
    environment = os.environ | {"HEART": "/heart", "RUNS": "/runs"}
    subprocess.run(["docker-compose", "-f", COMPOSE, "config", "-q"], env=environment, check=True)


def test_a_hospital_has_only_its_own_data_and_the_coordinator_none():
    for name, service in SERVICES.items():
        mounted = re.findall(r"processed\.(\w+)\.data", " ".join(service["volumes"]))
        assert mounted == ([name] if "join" in service["command"] else [])
        assert "ports" not in service


def test_the_image_has_what_every_kind_of_model_file_needs():
    recipe = (ROOT / "docker" / "Dockerfile").read_text()
    extras = re.search(r"/source\[(.*)\]", recipe)[1].split(",")
    assert {"onnx", "xgboost", "lightgbm"} < {*extras} and "libgomp1" in recipe


@pytest.mark.skipif(not version("flwr").startswith("1.39."), reason="needs the deploy extra")
@pytest.mark.slow
def test_its_commands_lead_to_the_report_of_a_local_run(real_data, tmp_path):
    variables = {"HEART": real_data / "heart", "RUNS": tmp_path / "runs"}
    needs = {name: service.get("depends_on", {}) for name, service in SERVICES.items()}
    (study := tmp_path / "heart.yaml").write_text(
        built_in()["heart"].read_text().replace("rounds: 50", "rounds: 1")
    )
    address, processes = f"localhost:{free_port()}", {}
    with contextlib.ExitStack() as stack:
        for name in graphlib.TopologicalSorter(needs).static_order():
            for other, wish in needs[name].items():
                if wish["condition"] == "service_completed_successfully":
                    finish(processes[other])
            words, mounts = SERVICES[name]["command"], {}
            for volume in SERVICES[name]["volumes"]:
                filled = re.sub(r"\$\{(\w+):\?.*?\}", lambda hit: str(variables[hit[1]]), volume)
                outside, inside = filled.split(":")[:2]
                mounts[inside] = tmp_path / outside
                words = [re.sub(f"^{inside}", str(mounts[inside]), word) for word in words]
                if not mounts[inside].is_file():
                    mounts[inside].mkdir(exist_ok=True)
            words = [word.replace("coordinator:9092", address) for word in words]
            words = [study if word == "heart" else word for word in words]
            machine = Machine(mounts["/state"], logs=tmp_path / f"logs-{name}")
            stack.callback(machine.stop)
            processes[name] = machine.start(*command(*words))
        finish(processes["audit"])

    assert "Hungarian" in (tmp_path / "runs/heart/report.html").read_text()
    expected = fedfair.audit(
        study, data=real_data / "heart", set={"silos": True}, workers=1, report=False
    )
    assert table_bytes(tmp_path / "runs/heart") == table_bytes(expected.path)
