"""Getting upstream's files from a mirror, the user's cache or their origin."""

import hashlib
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from substrate_infra.errors import UserError
from substrate_infra.facts.kubernetes import Object

MIRROR_VARIABLE = "SUBSTRATE_INFRA_UPSTREAM"
LARGEST_FILE = 16 * 2**20
_TIMEOUT_SECONDS = 60


@dataclass(frozen=True)
class Bundle:
    """The files that we need from one release."""

    project: str
    version: str
    paths: tuple[str, ...]
    origin: str
    sha256: str | None = None
    """Of the only file, where there is just one."""
    needs_checksum: bool = False

    def __str__(self) -> str:
        return f"{self.project} {self.version}"


@dataclass
class Access:
    """How a run may get at upstream, and what came of it. A real deployment has the defaults."""

    download: bool = True
    progress: Callable[[str], None] = lambda message: None
    left_out: dict[str, str] = field(default_factory=dict)
    """The releases that could not be had without downloading, each with the reason."""


_access: ContextVar[Access] = ContextVar("upstream_access")


@contextmanager
def using(access: Access) -> Iterator[None]:
    token = _access.set(access)
    try:
        yield
    finally:
        _access.reset(token)


def load(bundle: Bundle) -> dict[str, list[Object]] | None:
    """The objects in each file. None only if downloads are off and the files are not at hand."""
    access = _access.get(Access())
    mirror = os.environ.get(MIRROR_VARIABLE, "").rstrip("/")
    layout = f"{bundle.project}/{bundle.version}"

    if mirror and not mirror.startswith(("https://", "http://")):
        if not Path(mirror).is_dir():
            raise UserError(f"{MIRROR_VARIABLE} names {mirror}, which is no folder or URL.")
        folder = Path(mirror, layout)
        if folder.is_dir():
            return _read(bundle, folder)
        # A mirror marks a closed network, so the origin is not tried.
        base, reason = None, f"the mirror has no folder {folder}"
    else:
        base = f"{mirror}/{layout}" if mirror else bundle.origin
        reason = "it is not in the cache, and `plan --fetch` gets it"

    folder = _cache_folder(bundle, base or bundle.origin)
    if not folder.is_dir():
        if not access.download:
            access.left_out[str(bundle)] = reason
            return None
        if base is None:
            raise UserError(f"Cannot load {bundle}: {reason}.\n  Add the release to the mirror.")
        _download(bundle, base, folder, access.progress)
    return _read(bundle, folder)


def _cache_folder(bundle: Bundle, base: str) -> Path:
    """Keyed by source, so that neither a mirror nor another commit can pose as the release."""
    root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "substrate-infra")
    key = hashlib.sha256(repr((base, bundle.sha256, bundle.paths)).encode()).hexdigest()[:12]
    return root / bundle.project / f"{bundle.version}-{key}"


def _read(bundle: Bundle, folder: Path) -> dict[str, list[Object]]:
    files = {}
    for path in bundle.paths:
        try:
            content = (folder / path).read_bytes()
        except OSError as error:
            raise UserError(f"{bundle}: cannot read {folder / path}: {error.strerror}.") from None
        files[path] = _parse(bundle, str(folder / path), content)
    return files


def _parse(bundle: Bundle, where: str, content: bytes) -> list[Object]:
    from substrate_infra.releases.documents import parse_objects

    if bundle.sha256 and (actual := hashlib.sha256(content).hexdigest()) != bundle.sha256:
        raise UserError(f"{bundle}: {where} has SHA-256 {actual}, not {bundle.sha256}.")
    try:
        return parse_objects(content)
    except ValueError as error:
        raise UserError(f"{bundle}: {where} is not a Kubernetes manifest: {error}") from None


def _download(bundle: Bundle, base: str, folder: Path, progress: Callable[[str], None]) -> None:
    """Fill a scratch folder and rename it, so that the cache holds a whole release or none."""
    if bundle.needs_checksum and not bundle.sha256 and base == bundle.origin:
        raise UserError(
            f"No checksum is known for {bundle}.\n"
            f"  Set `sha256` beside its version to that of {base}/{bundle.paths[0]}."
        )
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".download-", dir=folder.parent) as scratch:
            staged = Path(scratch, "release")
            for number, path in enumerate(bundle.paths, start=1):
                progress(f"Fetching {bundle} [{number}/{len(bundle.paths)}] {path}")
                content = _get(bundle, f"{base}/{path}")
                _parse(bundle, f"{base}/{path}", content)
                (staged / path).parent.mkdir(parents=True, exist_ok=True)
                (staged / path).write_bytes(content)
            staged.rename(folder)
    except OSError as error:
        # Another run may have filled the folder first.
        if not folder.is_dir():
            raise UserError(f"Cannot write {bundle} to the cache: {error}") from None


def _get(bundle: Bundle, url: str) -> bytes:
    from http.client import HTTPException
    from urllib.request import urlopen

    try:
        with urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
            content: bytes = response.read(LARGEST_FILE + 1)
            if len(content) > LARGEST_FILE:
                raise OSError(f"it is larger than {LARGEST_FILE >> 20} MiB")
            if response.length:
                raise OSError(f"the connection closed {response.length} bytes early")
            # YAML that is cut short often still parses.
            if response.length is None and not response.chunked and not bundle.sha256:
                raise OSError("the server gave no length, so the file may be cut short")
    except (OSError, HTTPException) as error:
        raise UserError(
            f"Cannot download {bundle} from {url}: {error}\n"
            f"  Try again, or point {MIRROR_VARIABLE} at a mirror."
        ) from None
    return content
