"""The `joppo` command. Each subcommand imports what it needs, so that help comes at once."""

import argparse
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from joppo.errors import InputError


def report(folder: Path) -> None:
    """Write report.html for a run or a sweep, finished or not."""
    from joppo.evaluation.folder import RunFolder
    from joppo.evaluation.report import write_run_report
    from joppo.evaluation.sweep_report import write_sweep_report
    from joppo.files import read_json

    run = RunFolder(folder)
    if run.config.exists():
        print(write_run_report(run, read_json(run.metrics) if run.metrics.exists() else None))
    else:
        print(write_sweep_report(folder))


def dashboard(entity: str, project: str, attributes: Sequence[str] | None) -> None:
    """Create the W&B dashboard in a project."""
    import wandb

    from joppo.tasks.scoring import ATTRIBUTES
    from joppo.training.dashboard import dashboard

    if not wandb.login(prompt=False, verify=False):
        raise InputError("The dashboard needs a W&B account: run `wandb login`. `joppo report` needs none.")
    try:
        print(dashboard(entity, project, attributes or ATTRIBUTES).save().url)
    except wandb.Error as error:
        raise InputError(f"W&B did not take the dashboard: {error}") from error


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser("joppo", description="A photography judge. To train one: python -m joppo.run")
    commands = top.add_subparsers(required=True, metavar="COMMAND")

    def command(function: Callable[..., None]) -> argparse.ArgumentParser:
        sub = commands.add_parser(function.__name__, help=function.__doc__, description=function.__doc__)
        sub.set_defaults(function=function)
        return sub

    command(report).add_argument("folder", type=Path, metavar="RUN_OR_SWEEP_FOLDER")
    sub = command(dashboard)
    sub.add_argument("entity", help="your W&B user or team")
    sub.add_argument("--project", default="joppo")
    sub.add_argument("--attributes", nargs="+", help="if the runs have other than the usual five")
    return top


def main(arguments: Sequence[str] | None = None) -> None:
    options = vars(parser().parse_args(arguments))
    try:
        options.pop("function")(**options)
    except InputError as error:
        sys.exit(f"joppo: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
