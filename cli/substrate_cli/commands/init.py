"""`substrate-infra init`: a small Pulumi project that depends on this package."""

import json
from argparse import Namespace
from importlib import metadata, resources
from importlib.resources.abc import Traversable
from pathlib import Path
from shlex import quote

from substrate_infra.config.parse import parse_settings
from substrate_infra.config.problems import SettingsError
from substrate_infra.config.schema import stack_schema
from substrate_infra.config.settings import Settings
from substrate_infra.errors import UserError

_PACKAGE = "substrate-infra"
_PROJECT = Path("Pulumi.yaml")
# A new provider can plan changes of its own, so a project moves to one on purpose.
_PINNED = ("pulumi", "pulumi-gcp", "pulumi-kubernetes", "pulumi-random", "pulumi-tls")
_OPTIONS = {
    "gcp:project": "--project",
    "gcp:region": "--region",
    "name": "--stack",
    "cluster.zone": "--zone",
}

_STACK = """\
# yaml-language-server: $schema=schema.json
config:
  gcp:project: {settings.project}
  gcp:region: {settings.region}
  substrate-infra:deletionProtection: true
  substrate-infra:cluster:
    version: "{settings.cluster.version}"
    {zone}
  substrate-infra:substrate:
    version: {settings.substrate.version}
  substrate-infra:nodePools:
    workers:
      machineType: {pool.machine_type}
      minNodes: {pool.min_nodes}
      maxNodes: {pool.max_nodes}
"""

_NEXT = """\
Wrote a project to {folder}. Next:

  cd {quoted}
  substrate-infra plan

And to deploy:

  python3 -m venv .venv && .venv/bin/pip install -r requirements.txt
  pulumi stack init {stack}
  pulumi up --policy-pack policies/prerequisites --policy-pack policies/hardening"""


def run(options: Namespace) -> int:
    given = {"project": options.project, "region": options.region, "name": options.stack}
    try:
        settings = parse_settings(given | {"cluster": {"zone": options.zone}})
    except SettingsError as error:
        problems = [each._replace(key=_OPTIONS.get(each.key, each.key)) for each in error.problems]
        raise SettingsError(problems, "init") from None
    source = _source()
    # The program, the packs and the workflow are this repository's own, packed into the wheel.
    files = _read(resources.files("substrate_infra_project")) | {
        Path("stacks", f"Pulumi.{settings.name}.yaml"): _stack_file(settings),
        Path("stacks", "schema.json"): json.dumps(stack_schema(), indent=1) + "\n",
        Path("requirements.txt"): _requirements(source),
    }
    # Projects of one name share their stacks, and so their state, within a backend.
    files[_PROJECT] = files[_PROJECT].replace(_PACKAGE, f"substrate-{settings.project}", 1)

    folder: Path = options.folder
    if taken := sorted(str(path) for path in files if (folder / path).exists()):
        raise UserError(f"{folder} already has {', '.join(taken)}.\n  Choose another folder.")
    try:
        for path, text in files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(text, encoding="utf-8")
        # A new repository often has this one already.
        with (folder / ".gitignore").open("a", encoding="utf-8") as ignored:
            ignored.write("\n" * bool(ignored.tell()) + ".venv/\n__pycache__/\n")
    except OSError as error:
        raise UserError(f"Cannot write {error.filename}: {error.strerror}.") from None

    print(_NEXT.format(folder=folder, quoted=quote(str(folder)), stack=settings.name))
    if "file://" in source:
        print(
            "\nrequirements.txt names a path on this machine. For CI, put a git URL in its place."
        )
    return 0


def _read(folder: Traversable) -> dict[Path, str]:
    files = {}
    for entry in folder.iterdir():
        if entry.is_file():
            files[Path(entry.name)] = entry.read_text(encoding="utf-8")
        elif entry.name != "__pycache__":
            files |= {entry.name / path: text for path, text in _read(entry).items()}
    return files


def _stack_file(settings: Settings) -> str:
    zone = settings.cluster.zone
    line = (
        f"zone: {zone}" if zone else f"# zone: {settings.region}-b  # without one, it is regional"
    )
    return _STACK.format(settings=settings, zone=line, pool=settings.node_pools["workers"])


def _requirements(source: str) -> str:
    pins = [f"{name}=={metadata.version(name)}" for name in _PINNED]
    return "\n".join([f"{_PACKAGE}[policies] @ {source}", *pins, ""])


def _source() -> str:
    """Where this copy was installed from. By name alone, pip might find a stranger's package."""
    recorded = metadata.distribution(_PACKAGE).read_text("direct_url.json")
    if recorded is None:
        raise UserError(
            "The installer did not record where this package came from.\n"
            "  Install it from a wheel's path or a git URL, so that the project can depend on that."
        )
    origin = json.loads(recorded)
    url: str = origin["url"]
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    return f"{url}#subdirectory={origin['subdirectory']}" if "subdirectory" in origin else url
