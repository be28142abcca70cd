"""Measure a model on the test images, register it, and make it champion if it is no worse.

Of a study it takes the setting with the best mean validation accuracy, and its best seed.

example:
  digitlab register
  digitlab register hidden-size --smallest --force
"""

import argparse
import re
from typing import TYPE_CHECKING

from digitlab.cli.data_options import add_data_options, dataset_from
from digitlab.cli.shell import add_json_option, print_json
from digitlab.errors import DigitlabError

if TYPE_CHECKING:
    from digitlab.analysis.records import Run
    from digitlab.tracking.workspace import Workspace


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", nargs="?", metavar="STUDY or RUN_ID", help="default: the latest study")
    add("--smallest", action="store_true", help="take the smallest that is equivalent to the best")
    add("--force", action="store_true", help="move the champion alias in any case")
    add_json_option(parser)
    add_data_options(parser, default=None)


def run(args: argparse.Namespace) -> None:
    from digitlab.tracking.registration import register
    from digitlab.tracking.workspace import Workspace

    chosen, tags = _choose(workspace := Workspace(), args.source, args.smallest)
    done = register(workspace, chosen, tags, args.force, dataset_from(args) if args.data else None)
    version = done.version
    if args.json:
        return print_json(
            {
                "name": version.name,
                "version": version.number,
                "champion": done.is_champion,
                "test_accuracy": done.test_accuracy,
                "validation_accuracy": chosen.validation_accuracy,
                "run_id": chosen.id,
                "reason": done.reason,
            }
        )
    source = f"{tags['setting']} of {tags['study']}, " if tags else ""
    verb = "Registered" if done.is_new else "Already registered:"
    print(f"{verb} {version.name} version {version.number} ({source}run {chosen.id}).")
    if done.test_accuracy is not None:
        print(f"Test accuracy: {done.test_accuracy:.2%}")
    if done.is_champion:
        return print(f"It is the champion, models:/{version.name}@champion: {done.reason}.")
    return print(f"It is not the champion: {done.reason}. --force moves the alias anyway.")


def _choose(
    workspace: "Workspace", source: str | None, smallest: bool
) -> tuple["Run", dict[str, str]]:
    from digitlab.tracking.runs import get_run, load_ranking
    from digitlab.tracking.single import single_runs
    from digitlab.tracking.studies import find_study, list_studies

    if source and re.fullmatch("[0-9a-f]{32}", source):
        if smallest:
            raise DigitlabError("--smallest chooses within a study: give its name, not a run")
        return get_run(workspace, source), {}
    if source is None and not list_studies(workspace):
        if trained := [run for run in single_runs(workspace) if run.model_id]:
            return trained[-1], {}
        raise DigitlabError("nothing to register: run `python studies/hidden_size.py` first")
    study = find_study(workspace, source)
    if not study.finished:
        raise DigitlabError(f"study {study.name} is unfinished: finish it, or name one of its runs")
    ranking = load_ranking(workspace, study)
    setting = ranking.smallest if smallest else ranking.best
    return setting.best_run, {
        "study": study.name,
        "setting": setting.label,
        "mean_validation_accuracy": str(setting.accuracy.mean),
        "seeds": str(setting.accuracy.count),
    }
