"""The AX release that goes with each Substrate line. No release of AX runs on both."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class AxRelease:
    version: str
    store: Literal["redis", "postgres"]
    server_image: str | None = None
    """None where upstream publishes no images and the user builds them."""
    runner_image: str | None = None


AX_ON_REDIS = AxRelease("v0.3.0", "redis")

AX_ON_POSTGRES = AxRelease(
    "v0.4.0-rc.2",
    "postgres",
    server_image="ghcr.io/google/ax/ax-server:v0.4.0-rc.2",
    # The server refuses to start unless this one has a digest.
    runner_image="ghcr.io/google/ax/ax-runner-volume:v0.4.0-rc.2"
    "@sha256:a85dc4ac3e4b060d9157e3f80c01463544e79a0e92106bacad1e4f3f3cf5e4d5",
)
