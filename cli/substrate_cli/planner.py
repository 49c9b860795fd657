"""Planning one stack of a project: its files, its settings, then its program."""

import contextlib
import runpy
import sys
from collections.abc import Sequence
from pathlib import Path

from substrate_cli.plan import Plan
from substrate_infra.config.project import Project, StackConfig
from substrate_infra.config.settings import Settings
from substrate_infra.config.stack import NAMESPACE, stack_settings
from substrate_infra.errors import UserError
from substrate_infra.releases import source


def find_project(folder: Path) -> Project:
    project = Project.find(folder) if folder.is_dir() else None
    if project is None:
        raise UserError(
            f"There is no Pulumi.yaml in {folder.resolve()} or above it.\n"
            "  Run this in a Pulumi project, or make one with `substrate-infra init`."
        )
    return project


def check_stacks(project: Project, stacks: Sequence[str]) -> None:
    """Report what is wrong in all of their files at once, before Pulumi's SDKs load."""
    errors = []
    for stack in stacks:
        try:
            _settings(project, project.config(stack))
        except UserError as error:
            errors.append(str(error))
    if errors:
        raise UserError("\n".join(errors))


def plan_stack(project: Project, stack: str, fetch: bool = False) -> Plan:
    config = project.config(stack)
    settings = _settings(project, config)
    main = project.main / "__main__.py" if project.main.is_dir() else project.main
    if not main.is_file():
        raise UserError(f"{project.label(main)} is missing.\n  `plan` runs Python programs only.")

    from substrate_cli.recorder import record

    def program() -> None:
        loaded = set(sys.modules)
        sys.path.insert(0, str(main.parent))
        try:
            runpy.run_path(str(main), run_name="__main__")
        finally:
            sys.path.remove(str(main.parent))
            _forget_modules_in(main.parent, keep=loaded)

    access = source.Access(download=fetch, progress=lambda line: print(line, file=sys.stderr))
    # What the program prints must not end up inside a JSON plan.
    with (
        source.using(access),
        contextlib.chdir(main.parent),
        contextlib.redirect_stdout(sys.stderr),
    ):
        recording = record(
            program,
            project=project.name,
            stack_name=stack,
            config=config.values,
            secret_keys=config.secret_keys,
        )
    return Plan(
        resources=recording.resources,
        outputs=recording.outputs,
        stack=stack,
        file=config.file,
        settings=settings,
        left_out=access.left_out,
        has_environment=config.has_environment,
    )


def _settings(project: Project, config: StackConfig) -> Settings | None:
    namespaces = {project.name, *(key.partition(":")[0] for key in config.values)}
    return stack_settings(config) if NAMESPACE in namespaces else None


def _forget_modules_in(folder: Path, keep: set[str]) -> None:
    """A program's modules may register resources as they load, so each stack needs them anew."""
    own = {path.stem for path in folder.iterdir()}
    for name in sys.modules.keys() - keep:
        if name.partition(".")[0] in own:
            del sys.modules[name]
