"""The `ax` section."""

from typing import Annotated

from pydantic import AfterValidator, Field

from substrate_infra.config.problems import Invalid
from substrate_infra.config.substrate import ClientNamespace
from substrate_infra.config.values import Image, Section, Size, Tag


def _has_digest(image: str) -> str:
    if "@sha256:" not in image:
        raise Invalid(
            "AX needs its runner image pinned by digest.",
            "Append @sha256:DIGEST, as `docker push` or `crane digest` prints it.",
        )
    return image


class AxImages(Section):
    server: Image | None = None
    """The image of `ax-server`. Required on 0.2, where AX publishes none."""
    controller: Image | None = None
    """The image of `ax-controller`. Required on 0.2; AX has no such process on 1.x."""
    runner: Annotated[Image, AfterValidator(_has_digest)] | None = None
    """The runner's image, by digest. On 0.2 it is required, for tasks to name; on 1.x, the
    runner volume's."""


class RedisSettings(Section):
    memory: Size = "1Gi"
    """The container's memory limit. Redis may fill half, since rewriting its log forks it."""
    storage: Size = "10Gi"
    """The size of its volume, which can grow but not shrink."""


class AxSettings(Section):
    enabled: bool = False
    """Installs the AX release that goes with the Substrate line."""
    version: Tag | None = None
    """Optional, since each line has one. If given, it has to be that one."""
    images: AxImages = Field(default_factory=AxImages)
    """AX's images."""
    client_namespaces: list[ClientNamespace] = []
    """Namespaces whose pods may call AX's API, which has no authentication. Not created."""
    redis: RedisSettings = Field(default_factory=RedisSettings)
    """AX's store on 0.2."""
