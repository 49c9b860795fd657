"""From a stack's Pulumi configuration to `Settings`: one path for `plan` and for `pulumi up`."""

import difflib
import json
from typing import Any

from substrate_infra.config.parse import parse_settings
from substrate_infra.config.problems import Problem, SettingsError, nearest, shown
from substrate_infra.config.project import StackConfig
from substrate_infra.config.settings import Settings

NAMESPACE = "substrate-infra"
GEMINI_KEY = "geminiApiKey"

_FROM_PROVIDER = ("project", "region")


def full_key(key: str) -> str:
    return f"{'gcp' if key in _FROM_PROVIDER else NAMESPACE}:{key}"


def stack_settings(config: StackConfig) -> Settings:
    data: dict[str, Any] = {"name": config.stack}
    problems = []
    for written, text in sorted(config.values.items()):
        namespace, _, key = written.partition(":")
        secret = written in config.secret_keys
        if problem := _misplaced(namespace, key, secret):
            problems.append(problem)
        elif written == full_key(key) and key != GEMINI_KEY:
            data[key] = _decoded(text) if text else data.get(key)

    try:
        settings = parse_settings(data)
    except SettingsError as error:
        taken = {key for problem in problems for key in (problem.key, *problem.reads)}
        problems += [problem for problem in error.problems if problem.key not in taken]
    if problems:
        raise SettingsError(problems, config.file)
    return settings


def _misplaced(namespace: str, key: str, secret: bool) -> Problem | None:
    """What is wrong with a key itself, whatever its value."""
    written = shown(f"{namespace}:{key}")
    if namespace == NAMESPACE and key in _FROM_PROVIDER:
        fix = f"Write gcp:{key}."
        return Problem(written, "This belongs to Google's provider.", fix, (f"gcp:{key}",))
    if namespace == NAMESPACE and key == GEMINI_KEY:
        fix = f"Run `pulumi config set --secret {GEMINI_KEY}`, and revoke the key if it was pushed."
        return None if secret else Problem(key, "This is stored in clear.", fix)
    if namespace == NAMESPACE and secret and nearest(key, [GEMINI_KEY]):
        return Problem(shown(key), "There is no such setting.", f"Did you mean {GEMINI_KEY}?")
    if secret and f"{namespace}:{key}" == full_key(key):
        return Problem(
            written.removeprefix(f"{NAMESPACE}:"),
            "This holds an encrypted value, which would reach the state in clear.",
            f"Set it without --secret. The only secret setting is {GEMINI_KEY}.",
        )
    if namespace != NAMESPACE and _is_setting(key) and _resembles(namespace, NAMESPACE):
        return Problem(written, "Nothing reads this key.", f"Did you mean {NAMESPACE}:{key}?")
    return None


def _is_setting(key: str) -> bool:
    return key == GEMINI_KEY or any(field.alias == key for field in Settings.model_fields.values())


def _resembles(word: str, other: str) -> bool:
    return difflib.SequenceMatcher(None, word[:80].lower(), other).ratio() >= 0.75


def _decoded(text: str) -> Any:
    """Pulumi hands an object or a list to a program as JSON."""
    try:
        return json.loads(text) if text.startswith(("{", "[")) else text
    except (ValueError, RecursionError):
        return text
