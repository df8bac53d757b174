"""Fixtures for the deployment's unit tests."""

import os
import signal
from unittest.mock import Mock, patch

import pytest
from sites import Sites

from fedfair.deploy import daemon
from fedfair.deploy.at_site import site


@pytest.fixture
def sites(in_scratch_folder):
    """Three sites that have approved nothing."""
    return Sites()


@pytest.fixture
def join(sites, invoke):
    """Runs `deploy join` at site-00, up to where it would connect, for its output."""

    def call(*options, status=0):
        with (
            patch.dict(os.environ),
            patch.object(signal, "signal"),
            patch.object(daemon, "require_flower"),
            patch.object(site, "obstacle", Mock(side_effect=KeyboardInterrupt)),
        ):
            ended, *said = invoke("deploy", "join", "site-00", "--data", "site-00.csv", *options)
        assert ended == status, said
        return "".join(said)

    invoke("deploy", "init", "localhost")
    return call
