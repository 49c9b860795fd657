"""The plans of a project as it stood at a git ref."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from substrate_infra.config.problems import shown
from substrate_infra.config.project import Project
from substrate_infra.errors import UserError

# In this package's own repository, the code at the ref has to plan the stacks at the ref.
_OWN_SOURCE = ("components/substrate_infra", "policies/substrate_policies", "cli/substrate_cli")


class Unplannable(NamedTuple):
    reason: str


Base = dict[str, Any] | Unplannable
"""A stack's JSON plan at the ref."""


class Baseline:
    """Plans the stacks in another process, while this one plans the work tree."""

    def __init__(self, folder: Path, stacks: Sequence[str], fetch: bool, end: ExitStack) -> None:
        self._folder, self._fetch, self._end = folder, fetch, end
        try:
            then = Project.find(folder) if any(folder.glob("Pulumi.y*ml")) else None
            self.stacks = then.stacks() if then else []
        except UserError:
            # Planning them then gives the reason.
            self.stacks = list(stacks)
        self._wanted = [stack for stack in stacks if stack in self.stacks]
        self._started = self._start(self._wanted) if self._wanted else None

    def plans(self) -> dict[str, Base]:
        """Waits for them. A stack that does not exist at the ref is missing."""
        return self._finish(self._wanted, *self._started) if self._started else {}

    def has_other_pins_than(self, project: Project) -> bool:
        files = (folder / "requirements.txt" for folder in (self._folder, project.root))
        then, now = (file.read_bytes().split() if file.is_file() else None for file in files)
        return then != now

    def _start(self, stacks: list[str]) -> tuple[subprocess.Popen[str], Any]:
        folder = self._folder
        own = [str((folder / path).parent) for path in _OWN_SOURCE if (folder / path).is_dir()]
        path = os.pathsep.join(filter(None, [*own, os.environ.get("PYTHONPATH")]))
        command = [sys.executable, "-m", "substrate_cli", "plan", "--json", "--no-policies"]
        # A pipe would fill, and hold that process up until this one is done.
        output = self._end.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        process = subprocess.Popen(
            [*command, *["--fetch"] * self._fetch, "--", *stacks],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": path},
            stdout=output,
            stderr=subprocess.PIPE,
            text=True,
        )
        self._end.enter_context(process)
        self._end.callback(process.kill)
        return process, output

    def _finish(
        self, stacks: list[str], process: subprocess.Popen[str], output: Any
    ) -> dict[str, Base]:
        errors = process.communicate()[1]
        if not process.returncode:
            output.seek(0)
            plans = json.load(output)
            return dict(zip(stacks, plans if len(stacks) > 1 else [plans], strict=True))
        if len(stacks) == 1:
            return {stacks[0]: Unplannable(errors.rstrip())}
        # One broken stack must not keep the others from being compared.
        return {each: self._finish([each], *self._start([each]))[each] for each in stacks}


@contextmanager
def planning_at(
    ref: str, project: Project, stacks: Sequence[str], fetch: bool
) -> Iterator[Baseline]:
    with ExitStack() as end:
        scratch = end.enter_context(tempfile.TemporaryDirectory(prefix="substrate-infra-"))
        yield Baseline(_export(ref, project.root, Path(scratch)), stacks, fetch, end)


def _export(ref: str, project: Path, scratch: Path) -> Path:
    """The project's folder in a copy of the repository at the ref. A program may read any file."""
    outside = f"{project} is not in a git repository."
    root = Path(_git(project, "rev-parse", "--show-toplevel", otherwise=outside))
    commit = _git(
        root,
        *("rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}"),
        otherwise=f"git knows no commit {shown(ref)}.\n  In a shallow clone, fetch it first.",
    )
    # Through an index of its own, which leaves the user's alone.
    tree, failed = scratch / "tree", f"git cannot export {commit}."
    for step in (("read-tree", commit), ("checkout-index", "--all", f"--prefix={tree}/")):
        _git(root, *step, otherwise=failed, GIT_INDEX_FILE=str(scratch / "index"))
    return tree / project.relative_to(root)


def _git(folder: Path, *arguments: str, otherwise: str, **variables: str) -> str:
    # In a hook, git sets these, and would then take the current folder for the repository's root.
    inherited = {k: v for k, v in os.environ.items() if k not in ("GIT_DIR", "GIT_WORK_TREE")}
    try:
        result = subprocess.run(
            ["git", *arguments],
            cwd=folder,
            env=inherited | variables,
            capture_output=True,
            check=False,
        )
    except FileNotFoundError:
        raise UserError("--against needs git, which is not installed.") from None
    if result.returncode:
        raise UserError(otherwise)
    return os.fsdecode(result.stdout).removesuffix("\n")
