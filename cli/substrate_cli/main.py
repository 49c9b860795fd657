"""The command line. Each command's module loads only when it runs, so that `--help` is instant."""

import argparse
import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from substrate_infra.errors import UserError

BAD_INPUT = 2


def parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser(
        prog="substrate-infra",
        description="Plan and check Agent Substrate on GKE. `pulumi up` deploys it.",
        epilog="Exit status: 0 if all is well, 1 if a check fails, 2 for bad input.",
    )
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")

    about = "show what a stack builds, with no credentials, network or Pulumi CLI"
    plan = commands.add_parser("plan", help=about, description=about)
    which = plan.add_mutually_exclusive_group()
    which.add_argument("stack", nargs="?", help="default: dev, or the only stack")
    which.add_argument("--all", action="store_true", help="plan every stack")
    plan.add_argument("--fetch", action="store_true", help="download upstream's manifests first")
    plan.add_argument("--format", choices=("text", "json", "markdown"), default="text")
    plan.add_argument(
        "--json",
        dest="format",
        action="store_const",
        const="json",
        help="the same as --format json",
    )
    plan.add_argument("-C", "--cwd", type=Path, default=Path(), help="the project's folder")
    return root


def run(arguments: Sequence[str] | None = None) -> int:
    options = parser().parse_args(arguments)
    try:
        status: int = import_module(f"substrate_cli.commands.{options.command}").run(options)
    except UserError as error:
        print(error, file=sys.stderr)
        return BAD_INPUT
    return status


def main() -> int:
    # Google's SDK defines some 100,000 objects that live to the end. Scanning them for garbage,
    # during the imports and again at exit, would take longer than the plan.
    gc.disable()
    try:
        status = run()
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader, such as `head`, has had enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    finally:
        gc.freeze()
    return status
