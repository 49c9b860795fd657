"""The checks that read more than one value."""

from __future__ import annotations

from typing import TYPE_CHECKING

from substrate_infra.config.checks import cloud, options, pools, releases

if TYPE_CHECKING:
    from substrate_infra.config.problems import Problem
    from substrate_infra.config.settings import Settings


def problems(settings: Settings) -> list[Problem]:
    checks = (*cloud.CHECKS, *pools.CHECKS, *releases.CHECKS, *options.CHECKS)
    return [problem for check in checks for problem in check(settings)]
