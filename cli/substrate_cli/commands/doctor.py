"""`substrate-infra doctor`."""

import json
from argparse import Namespace

from substrate_cli.doctor import kubeconfig
from substrate_cli.doctor.examination import examine
from substrate_cli.doctor.output import as_json, as_text
from substrate_cli.doctor.reader import Reader
from substrate_infra.errors import UserError
from substrate_infra.releases.lines import LINES
from substrate_infra.releases.substrate import line_of


def run(options: Namespace) -> int:
    if options.substrate is not None and line_of(options.substrate) is None:
        examples = " or ".join(line.default_version for line in LINES)
        raise UserError(
            f"--substrate: {options.substrate} is on no supported release line.\n"
            f"  Use a version such as {examples}."
        )
    context, configuration = kubeconfig.load(options.kubeconfig, options.context)
    report = examine(Reader(configuration), options.substrate)
    if options.format == "json":
        print(json.dumps(as_json(report, context), indent=2))
    else:
        print(*as_text(report, context), sep="\n")
    return 0 if report.passed else 1
