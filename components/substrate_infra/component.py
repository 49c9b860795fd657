"""What every component shares: its children's options, and values that wait."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import pulumi

from substrate_infra.config.settings import Settings
from substrate_infra.errors import UserError


class Component(pulumi.ComponentResource):
    def __init__(
        self, kind: str, name: str, settings: Settings, opts: pulumi.ResourceOptions | None
    ) -> None:
        super().__init__(f"substrate-infra:index:{kind}", name, None, opts)
        self.settings = settings
        self._inherited = pulumi.ResourceOptions(depends_on=opts.depends_on if opts else None)

    def child(
        self, after: Iterable[pulumi.Resource] = (), stateful: bool = False, **options: Any
    ) -> pulumi.ResourceOptions:
        """Options for a child. It waits for `after`, and for all that the component waits for."""
        # None, unlike False, leaves a caller's own `protect` in force.
        protect = (stateful and self.settings.deletion_protection) or None
        own = pulumi.ResourceOptions(parent=self, depends_on=[*after], protect=protect, **options)
        return pulumi.ResourceOptions.merge(self._inherited, own)


def once_ready(value: pulumi.Input[str], *resources: pulumi.Resource) -> pulumi.Output[str]:
    """The value, as an output that makes its users wait for the resources.

    A resource's own outputs are unknown in a first preview. This one is not, so policies can
    judge it.
    """
    return pulumi.Output.all(value, *(each.urn for each in resources)).apply(lambda all: all[0])


@contextmanager
def reported() -> Iterator[None]:
    """Pulumi prints a `RunError` as a message, and anything else with a traceback."""
    try:
        yield
    except UserError as error:
        raise pulumi.RunError(str(error)) from None
