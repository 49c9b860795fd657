"""Reading the settings of the stack that Pulumi is running."""

import atexit
import gc
from functools import cache
from pathlib import Path

import pulumi
from pulumi.runtime import config as runtime_config

from substrate_infra.component import reported
from substrate_infra.config.project import Project, StackConfig
from substrate_infra.config.settings import Settings
from substrate_infra.config.stack import GEMINI_KEY, full_key, stack_settings


def load_settings() -> Settings:
    """The stack's settings. If anything is wrong with them, the run ends with every problem."""
    _collect_less_garbage()
    stack = pulumi.get_stack()
    # `pulumi.Config` cannot list keys, and a misspelt one must not go unnoticed.
    values = runtime_config.get_config_env() | runtime_config.CONFIG.get()
    secret_keys = frozenset(filter(runtime_config.is_config_secret, values))
    with reported():
        file = _checked_file(stack)
        return stack_settings(StackConfig(pulumi.get_project(), stack, file, values, secret_keys))


def gemini_api_key() -> pulumi.Output[str] | None:
    given = runtime_config.get_config(full_key(GEMINI_KEY))
    return pulumi.Output.secret(given) if given else None


@cache
def _collect_less_garbage() -> None:
    """Google's SDK is about to define a great many objects that live to the end.

    Scanning them, again and again as they load and once more at exit, takes a third of a preview.
    """
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)


def _checked_file(stack: str) -> str:
    """The stack file's name, once it has passed the checks that `plan` makes of it.

    Pulumi passes over a misspelt top-level key or extension in silence.
    """
    project = Project.find(Path.cwd())
    if project is None:
        return f"stack {stack}"
    project.check_extension(stack)
    if project.stack_file(stack).is_file():
        project.config(stack)
    return project.label(project.stack_file(stack))
