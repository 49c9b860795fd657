import gc
import sys

import pytest

from substrate_infra.releases.source import MIRROR_VARIABLE
from tests.support import tools

# The SDKs' classes live to the end, and the default thresholds would rescan them all the time.
gc.set_threshold(200_000, 50, 100)


def pytest_addoption(parser):
    parser.addoption("--require-tools", action="store_true", help="fail where a tool is missing")


def pytest_configure(config):
    tools.required = config.getoption("--require-tools")
    sys.addaudithook(_stay_on_this_machine)


def _stay_on_this_machine(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0] not in ("127.0.0.1", "localhost", None):
        raise RuntimeError(f"A test tried to reach {arguments[0]}")


@pytest.fixture(autouse=True)
def no_upstream_of_the_user(monkeypatch, tmp_path):
    monkeypatch.delenv(MIRROR_VARIABLE, raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
