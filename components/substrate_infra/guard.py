"""Holding an `up` back until its settings are checked against what the last one deployed."""

from typing import Any

import pulumi
from pulumi.output import contains_unknowns
from pydantic import ValidationError

from substrate_infra.component import reported
from substrate_infra.config.edits import Record, output_name, refusals
from substrate_infra.config.problems import SettingsError
from substrate_infra.config.settings import Settings
from substrate_infra.errors import UserError


class Guard:
    """Keeps the record in a stack output, and reads it back through a reference to the stack."""

    def __init__(self, name: str, settings: Settings) -> None:
        self._output = output_name(name)
        self._settings = settings
        this_stack = pulumi.StackReference(
            f"{name}-last-up",
            stack_name=f"{pulumi.get_organization()}/{pulumi.get_project()}/{pulumi.get_stack()}",
        )
        self._last = this_stack.get_output(self._output)
        self._record = self._last.apply(self._check)

    @property
    def passed(self) -> pulumi.Output[list[pulumi.Resource]]:
        """For `depends_on`: resolves to nothing if the edit is safe, and fails the run if not."""
        return self._record.apply(lambda _: [])

    def record_after(self, *objects: pulumi.Resource) -> None:
        """Only once these Kubernetes objects are up, so that a failed stage does not count."""

        def record(metadata: Any) -> pulumi.Output[Any]:
            # Under `--continue-on-error` the program runs on, and sees a failure as an unknown.
            failed = contains_unknowns(metadata) and not pulumi.runtime.is_dry_run()
            return self._last if failed else self._record

        finished = pulumi.Output.all(*(pulumi.get(each, "metadata") for each in objects))
        pulumi.export(self._output, finished.apply(record, run_with_unknowns=True))

    def _check(self, stored: Any) -> dict[str, Any]:
        with reported():
            last = _parse(stored, self._output) if stored else None
            if last and (problems := refusals(self._settings, last)):
                raise SettingsError(problems, f"stack {pulumi.get_stack()}")
        return Record.of(self._settings, last).model_dump(by_alias=True, exclude_none=True)


def _parse(stored: Any, output: str) -> Record:
    try:
        return Record.model_validate(stored)
    except ValidationError:
        raise UserError(
            f"This version of substrate-infra cannot read the stack output {output}.\n"
            "  Use the version that last ran `pulumi up`, or a later one."
        ) from None
