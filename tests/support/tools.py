"""Finding the real software that `make tools` installs, and running it."""

import socket
from pathlib import Path

import pytest

from tests.support.stacks import ROOT

required = False


def tool(name: str) -> Path:
    """The folder that a tool is installed in. Skips the test if it is not there."""
    folder = ROOT / ".tools" / name
    if not (folder / "installed").exists():
        stop = pytest.fail if required else pytest.skip
        stop(f"{name} is not installed: install micromamba, then run `make tools`")
    return folder


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
