"""The images of our own pods, and redirecting any image to a mirror."""

from collections.abc import Mapping

CLOUD_SQL_PROXY = "gcr.io/cloud-sql-connectors/cloud-sql-proxy:2.25.2"
POSTGRES = (
    "docker.io/library/postgres:18.7-alpine"
    "@sha256:b6972e1115a4ff8eba5d7f7d19184926d1e16d7d1136ae1e1a7ebf286da0f015"
)
PYTHON = "docker.io/library/python:3.14.0-alpine"
REDIS = (
    "docker.io/library/redis:8.10.3-alpine"
    "@sha256:7958cfbb9d152f87dadfbc89f1b0b15938f0b81ff8982feb327476f4911935c3"
)


def mirrored(image: str, mirrors: Mapping[str, str]) -> str:
    """The image under the mirror with the longest matching prefix, if there is one."""
    full = _with_registry(image)
    matches = [prefix for prefix in mirrors if full.startswith(f"{prefix}/")]
    if not matches:
        return image
    prefix = max(matches, key=len)
    return mirrors[prefix] + full.removeprefix(prefix)


def _with_registry(image: str) -> str:
    first, slash, _ = image.partition("/")
    if not slash:
        return f"docker.io/library/{image}"
    return image if "." in first or ":" in first else f"docker.io/{image}"
