"""The open-source Agent Sandbox release."""

from substrate_infra.releases.source import Bundle

DEFAULT_VERSION = "v1.0.6"
CHECKSUMS = {"v1.0.6": "e6fa909d82392b201ef80003dd91390450266ba356caa9be04a1c89c3caa65dc"}

FILE = "sandbox-with-extensions.yaml"
CONTROLLER = "agent-sandbox-controller"
CORE_GROUP = "agents.x-k8s.io"
EXTENSIONS_GROUP = "extensions.agents.x-k8s.io"
API_VERSION = "v1beta1"


def bundle(version: str, sha256: str | None) -> Bundle:
    return Bundle(
        project="agent-sandbox",
        version=version,
        paths=(FILE,),
        origin=f"https://github.com/kubernetes-sigs/agent-sandbox/releases/download/{version}",
        sha256=sha256 or CHECKSUMS.get(version),
        # Unlike a commit, a release asset can be replaced.
        needs_checksum=True,
    )
