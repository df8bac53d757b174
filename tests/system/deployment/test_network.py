"""Which ports a deployment opens, and who can reach them."""

import os
import re
import sys

import pytest
from deployed import NODE
from machines import COORDINATOR, descendant, finish


def test_the_control_port_cannot_be_reached_from_a_site(world):
    if not world.coordinator.namespace:
        pytest.skip("network namespaces need root and iproute2")

    def reaches(machine, host, port):
        code = f"import socket; socket.create_connection(('{host}', {port}), 5)"
        return machine.start(sys.executable, "-c", code).wait() == 0

    north, control = world.machines["north"], world.control_port
    assert reaches(north, COORDINATOR, 9092)
    assert reaches(world.coordinator, "127.0.0.1", control)
    assert not any(reaches(north, host, control) for host in (COORDINATOR, "10.77.2.1"))


def test_the_control_port_serves_no_other_user(world):
    if os.getuid():
        pytest.skip("only root can be another user")

    def served(user):
        code = f"""
import encodings.idna, http.client, os, ssl
context = ssl.create_default_context(cafile="federation/ca.crt")
os.setuid({user})
link = http.client.HTTPSConnection("127.0.0.1", {world.control_port}, context=context)
link.request("GET", "/health")
link.getresponse()
"""
        (process := world.coordinator.start(sys.executable, "-c", code)).wait()
        return process.log.read_text()

    assert served(0) == ""
    assert re.search("ConnectionReset|RemoteDisconnected|SSLEOFError|BrokenPipe", served(65534))


def sockets_of_norths_node(world):
    """Seen from its own machine, each as its state and the host at its far end."""
    node = f"psutil.Process({descendant(world.joins['north'], NODE).pid})"
    code = f"import psutil\nfor s in {node}.net_connections(): print(s.status, *s.raddr[:1])"
    said = finish(world.machines["north"].start(sys.executable, "-c", code))
    return set(said.replace("::ffff:", "").splitlines())


def test_a_site_listens_on_no_port_and_starts_no_process(world):
    assert {each.split()[0] for each in sockets_of_norths_node(world)} == {"ESTABLISHED"}
    assert not descendant(world.joins["north"], NODE).children()


def test_a_site_goes_through_its_proxy_and_nothing_on_loopback_does(world, plain):
    at_the_coordinator, at_the_site = (
        set(each.log.read_text().splitlines()[1:]) for each in world.proxies
    )
    assert at_the_coordinator == set()
    if world.coordinator.namespace:
        assert at_the_site == {f"CONNECT {COORDINATOR}:9092"}
        assert sockets_of_norths_node(world) == {"ESTABLISHED 127.0.0.1"}
