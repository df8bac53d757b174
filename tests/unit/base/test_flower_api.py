"""Flower's private API is used in two modules, and is as they expect."""

import ast
import inspect
import pkgutil
from importlib.metadata import version

import pytest
from support import ROOT

from fedfair.base import flower_api, flower_link

pytestmark = pytest.mark.newest

PUBLIC = {"app", "clientapp", "common", "server", "serverapp", "serverapp.strategy"}
PRIVATE = ROOT / "fedfair/base/flower_api.py", ROOT / "fedfair/base/flower_link.py"
OBJECTS = "supercore.inflatable.inflatable_utils"
CONNECTION = "client.grpc_rere_client.connection"
ANYWHERE = {
    "simulation.ray_transport.ray_actor:pool_size_from_resources": "client_resources",
    "supercore.run:Run.create_empty": "run_id",
    "serverapp.strategy.strategy_utils:aggregate_bagging": "bst_prev_org bst_curr_org",
    "serverapp.strategy.strategy_utils:aggregate_metricrecords": "records weighting_metric_name",
    "compat.common.recorddict_compat:fitins_to_recorddict": "fitins keep_input",
    "compat.common.recorddict_compat:parameters_to_arrayrecord": "parameters keep_input",
}
DEPLOYED = {
    f"{CONNECTION}:grpc_request_response": (
        "server_address insecure retry_invoker max_message_length root_certificates "
        "authentication_keys"
    ),
    f"{CONNECTION}:create_channel": (
        "server_address insecure root_certificates max_message_length interceptors"
    ),
    f"{CONNECTION}:NodeAuthClientInterceptor": "private_key public_key",
    f"{OBJECTS}:pull_objects": (
        "object_ids pull_object_fn max_concurrent_pulls max_time max_tries_per_object "
        "initial_backoff"
    ),
    f"{OBJECTS}:pull_and_inflate_object_from_tree": (
        "object_tree pull_object_fn confirm_object_received_fn return_type"
    ),
    f"{OBJECTS}:push_objects": "objects push_object_fn object_ids_to_push",
    "supercore.control:ControlHttpClient.from_server_address": (
        "server_address insecure root_certificates interceptors"
    ),
    "supercore.retry:RetryInvoker": "wait_gen_factory recoverable_exceptions max_tries max_time",
    "cli.build:build_fab_from_disk": "app",
}
deployed = pytest.mark.skipif(not version("flwr").startswith("1.39."), reason="the deploy extra")


def imported(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("flwr"):
            yield from ((node.module, each.name) for each in node.names)
        elif isinstance(node, ast.Import):
            yield from ((each.name, "") for each in node.names if each.name.startswith("flwr"))


def assert_takes(reference, parameters):
    found = list(inspect.signature(pkgutil.resolve_name(f"flwr.{reference}")).parameters)
    assert found[: len(parameters.split())] == parameters.split()


def test_no_other_module_imports_what_flower_does_not_export():
    paths = (
        path for top in ("fedfair", "clients", "strategies") for path in (ROOT / top).rglob("*.py")
    )
    uses = {use for path in paths if path not in PRIVATE for use in imported(path)}
    assert len(uses) > 10
    for module, name in uses:
        assert module.removeprefix("flwr.") in PUBLIC
        assert name in pkgutil.resolve_name(module).__all__


@pytest.mark.parametrize("reference", ANYWHERE)
def test_what_any_run_uses_takes_the_same_parameters(reference):
    assert_takes(reference, ANYWHERE[reference])


@deployed
@pytest.mark.parametrize("reference", DEPLOYED)
def test_what_a_deployment_uses_takes_the_same_parameters(reference):
    assert_takes(reference, DEPLOYED[reference])


@deployed
def test_all_that_it_imports_is_there_and_works_in_the_order_that_it_assumes():
    for module, name in (each for path in PRIVATE for each in imported(path)):
        pkgutil.resolve_name(f"{module}.{name}".rstrip("."))
    assert f'_unary_unary_rpc_terminator("{flower_link.WRONG_CLOCK}")' in inspect.getsource(
        pkgutil.resolve_name("flwr.server.superlink.fleet.grpc_rere.node_auth_server_interceptor")
    )
    source = inspect.getsource(pkgutil.resolve_name(f"flwr.{CONNECTION}:grpc_request_response"))
    calls = "node_id,receive,send,get_run,get_fab,pull_object,push_object,confirm_message_received"
    assert f"yield({calls},)" in "".join(source.split())
    link = inspect.getsource(pkgutil.resolve_name("flwr.superlink.cli.flower_superlink"))
    assert link.count("uvicorn.run(") == 1 and " http=" not in link
    flower_api.await_bodies(7)
    given = inspect.signature(pkgutil.resolve_name(f"flwr.{OBJECTS}:pull_objects")).parameters
    assert given["initial_backoff"].default < 0.1 and given["max_time"].default == 7
