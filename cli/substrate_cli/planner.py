"""Planning one stack of a project: its files, its settings, then its program."""

import contextlib
import runpy
import sys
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


def checked_settings(project: Project, config: StackConfig) -> Settings | None:
    """As the program will read them, but without waiting for Pulumi's SDKs to load."""
    ours = project.name == NAMESPACE or any(
        key.startswith(f"{NAMESPACE}:") for key in config.values
    )
    return stack_settings(config) if ours else None


def plan_stack(project: Project, stack: str, fetch: bool = False) -> Plan:
    config = project.config(stack)
    settings = checked_settings(project, config)
    main = project.main / "__main__.py" if project.main.is_dir() else project.main
    if not main.is_file():
        raise UserError(f"{project.label(main)} is missing.\n  `plan` runs Python programs only.")

    from substrate_cli.recorder import record

    def program() -> None:
        sys.path.insert(0, str(main.parent))
        try:
            runpy.run_path(str(main), run_name="__main__")
        finally:
            sys.path.remove(str(main.parent))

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
