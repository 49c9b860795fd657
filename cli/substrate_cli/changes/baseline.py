"""The plans of a project as it stood at a git ref."""

import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from substrate_infra.config.problems import shown
from substrate_infra.config.project import Project
from substrate_infra.errors import UserError

Plans = dict[str, dict[str, Any]]

# In this package's own repository, the code at the ref has to plan the stacks at the ref.
_OWN_SOURCE = ("components/substrate_infra", "policies/substrate_policies", "cli/substrate_cli")


@contextmanager
def planning_at(
    ref: str, project: Project, stacks: Sequence[str], fetch: bool
) -> Iterator[Callable[[], Plans]]:
    """Start on them in another process, and yield a function that waits for their JSON.

    A stack that does not exist at the ref is missing from the result.
    """
    with tempfile.TemporaryDirectory(prefix="substrate-infra-") as scratch:
        tree = Path(scratch, "tree")
        _export(ref, project.root, tree)
        has_project = any(tree.glob("Pulumi.y*ml"))
        then = Project.find(tree) if has_project else None
        present = [stack for stack in stacks if then and stack in then.stacks()]
        if not present:
            yield dict
            return

        own = [str((tree / path).parent) for path in _OWN_SOURCE if (tree / path).is_dir()]
        path = os.pathsep.join(filter(None, [*own, os.environ.get("PYTHONPATH")]))
        command = [sys.executable, "-m", "substrate_cli", "plan", "--json", "--no-policies"]
        command += ["--fetch"] * fetch + ["--", *present]
        output = Path(scratch, "plans.json")
        with (
            output.open("wb") as sink,
            subprocess.Popen(
                command,
                cwd=tree,
                env=os.environ | {"PYTHONPATH": path},
                stdout=sink,
                stderr=subprocess.PIPE,
                text=True,
            ) as process,
        ):

            def wait() -> Plans:
                errors = process.communicate()[1]
                if process.returncode:
                    raise UserError(f"Cannot plan the project at {shown(ref)}:\n{errors.rstrip()}")
                plans = json.loads(output.read_bytes())
                return {plan["stack"]: plan for plan in (plans if len(present) > 1 else [plans])}

            try:
                yield wait
            finally:
                process.kill()


def _export(ref: str, root: Path, target: Path) -> None:
    """Copy the project's folder at the ref, leaving the work tree and the index alone."""
    _git(root, "rev-parse", "--git-dir", otherwise=f"{root} is not in a git repository.")
    commit = (
        _git(
            root,
            *("rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}"),
            otherwise=f"git knows no commit {shown(ref)}.\n  In a shallow clone, fetch it first.",
        )
        .decode()
        .strip()
    )
    target.mkdir()
    if _git(root, "ls-tree", commit, otherwise=f"git cannot read {commit}."):
        archive = _git(root, "archive", commit, otherwise=f"git cannot export {commit}.")
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(target, filter="tar")


def _git(root: Path, *arguments: str, otherwise: str) -> bytes:
    try:
        result = subprocess.run(["git", *arguments], cwd=root, capture_output=True, check=False)
    except FileNotFoundError:
        raise UserError("--against needs git, which is not installed.") from None
    if result.returncode:
        raise UserError(otherwise)
    return result.stdout
