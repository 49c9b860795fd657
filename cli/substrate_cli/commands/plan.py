"""`substrate-infra plan`."""

import json
import os
import sys
from argparse import Namespace
from contextlib import nullcontext
from pathlib import Path

from substrate_cli.planner import check_stacks, find_project, plan_stack
from substrate_infra.config.problems import one_of
from substrate_infra.config.project import Project
from substrate_infra.errors import UserError
from substrate_infra.releases.source import MIRROR_VARIABLE


def run(options: Namespace) -> int:
    project = find_project(options.cwd)
    stacks = _stacks(project, options)
    check_stacks(project, stacks)
    # Programs run in their own folders, and a relative path means the user's.
    if (mirror := os.environ.get(MIRROR_VARIABLE)) and Path(mirror).is_dir():
        os.environ[MIRROR_VARIABLE] = str(Path(mirror).resolve())

    # Only now, so that a mistake in the settings is reported without waiting for these.
    from substrate_cli.changes.baseline import planning_at
    from substrate_cli.changes.compare import compare
    from substrate_cli.report import Report, lost_file
    from substrate_cli.verdicts import judge

    ref = options.against
    comparisons, lost = {}, []
    planning = nullcontext() if ref is None else planning_at(ref, project, stacks, options.fetch)
    with planning as baseline:
        plans = [plan_stack(project, stack, options.fetch) for stack in stacks]
        verdicts = (
            None if options.no_policies else judge(plans, project, options.policy_pack_config)
        )
        if baseline:
            bases, new_pins = baseline.plans(), baseline.has_other_pins_than(project)
            comparisons = {
                plan.stack: compare(ref, bases.get(plan.stack), plan, new_pins) for plan in plans
            }
            lost = [each for each in baseline.stacks if options.all and each not in stacks]

    reports = [
        Report(plan, verdicts[index] if verdicts else None, comparisons.get(plan.stack))
        for index, plan in enumerate(plans)
    ]
    notes = [lost_file(each, ref, options.format == "markdown") for each in lost]
    if options.format == "json":
        sys.stderr.writelines(f"{note}\n" for note in notes)
        documents = [report.as_json() for report in reports]
        print(json.dumps(documents if options.all or len(stacks) > 1 else documents[0], indent=1))
    else:
        render = Report.text if options.format == "text" else Report.markdown
        print(*("\n".join(render(report)) for report in reports), *notes, sep="\n\n")
    return int(any(report.failed(options.strict) for report in reports))


def _stacks(project: Project, options: Namespace) -> list[str]:
    if options.stacks and options.all:
        raise UserError("Name the stacks or give --all, not both.")
    if options.no_policies and (options.strict or options.policy_pack_config):
        raise UserError("--strict and --policy-pack-config mean nothing with --no-policies.")
    if options.stacks:
        return list(dict.fromkeys(options.stacks))
    stacks = project.stacks()
    if not stacks:
        raise UserError(f"There is no stack file in {project.stack_folder}.")
    if options.all or len(stacks) == 1:
        return stacks
    if "dev" not in stacks:
        raise UserError(f"Name a stack ({one_of(stacks)}), or give --all.")
    return ["dev"]
