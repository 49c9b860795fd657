"""The `agentSandbox` section."""

from typing import Annotated, Literal

from pydantic import Field

from substrate_infra.config.pools import PoolSettings
from substrate_infra.config.substrate import ClientNamespace
from substrate_infra.config.values import (
    WHOLE,
    Cpu,
    DnsLabel,
    Image,
    Lower,
    Section,
    Size,
    Tag,
    Text,
    any_case,
    matching,
)
from substrate_infra.releases.agent_sandbox import DEFAULT_VERSION


class SandboxTemplateSettings(Section):
    image: Image
    """The sandbox's image. It runs as user 1000."""
    command: list[Text] = []
    """Replaces the image's entry point."""
    port: Annotated[int, Field(ge=1, le=65535), WHOLE] | None = None
    """The port that it serves."""
    cpu: Cpu = "500m"
    """Its CPU limit."""
    memory: Size = "1Gi"
    """Its memory limit."""
    warm: Annotated[int, Field(ge=0, le=10_000), WHOLE] = 0
    """How many to keep started and waiting for a claim."""


class AgentSandboxSettings(Section):
    enabled: bool = False
    """Installs Agent Sandbox, on a gVisor node pool of its own."""
    install: Annotated[Literal["release", "addon"], any_case("release", "addon")] = "release"
    """The open-source release, or GKE's add-on."""
    version: Annotated[
        Tag, matching(r"v[0-9]+\.[0-9]+\.[0-9]+", "a release", f"Use one like {DEFAULT_VERSION}.")
    ] = DEFAULT_VERSION
    """The open-source release."""
    sha256: (
        Annotated[Lower, matching("[0-9a-f]{64}", "a SHA-256 checksum", "Use all 64 digits.")]
        | None
    ) = None
    """The checksum of that release's manifest, if it is not the default release."""
    pool: PoolSettings = Field(default_factory=PoolSettings)
    """Its node pool."""
    client_namespaces: list[ClientNamespace] = []
    """Namespaces whose pods may connect to sandboxes. Not created."""
    templates: Annotated[dict[DnsLabel, SandboxTemplateSettings], Field(max_length=200)] = {}
    """Sandbox templates by name. Each gets a warm pool of the same name."""

    @property
    def addon(self) -> bool:
        return self.enabled and self.install == "addon"
