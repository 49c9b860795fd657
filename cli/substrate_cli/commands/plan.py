"""`substrate-infra plan`."""

import json
from argparse import Namespace

from substrate_cli.planner import find_project, plan_stack
from substrate_cli.summary import summary
from substrate_cli.tree import tree


def run(options: Namespace) -> int:
    project = find_project(options.cwd)
    plan = plan_stack(project, options.stack or "dev", options.fetch)
    if options.format == "json":
        print(json.dumps(plan.as_json(), indent=2))
    else:
        print(*tree(plan.resources), sep="\n")
        for label, lines in summary(plan):
            print(f"{label:<12}" + ("\n" + " " * 12).join(lines))
    return 0
