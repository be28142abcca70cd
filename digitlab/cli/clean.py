"""Remove the models of tuning trials. Finalists, registered models and single runs stay.

Every run keeps its figures, so rankings and reports do not change.

example:
  digitlab clean --dry-run
  digitlab clean --yes
"""

import argparse
import sys
from collections import defaultdict
from contextlib import ExitStack

from digitlab.cli.shell import print_table


def configure(parser: argparse.ArgumentParser) -> None:
    answers = parser.add_mutually_exclusive_group()
    answers.add_argument("--yes", action="store_true", help="do not ask")
    answers.add_argument("--dry-run", action="store_true", help="only say what would be removed")


def run(args: argparse.Namespace) -> None:
    from digitlab.tracking.cleaning import find_trial_models, remove, unregistered
    from digitlab.tracking.running import study_lock
    from digitlab.tracking.workspace import Workspace

    workspace = Workspace.if_any()
    found = find_trial_models(workspace) if workspace else []
    models = [x for x in found if x.is_ours]
    if len(models) < len(found):
        print(
            f"{len(found) - len(models)} models are left alone: a link leads to them, and another "
            "workspace may own them."
        )
    if not workspace or not models:
        return print("There is nothing to remove.")
    sizes = {x.model_id: x.size() / 1e6 for x in models}
    by_study = defaultdict(list)
    for model in models:
        by_study[model.study.name, model.study.id].append(sizes[model.model_id])
    print("These models are neither finalists nor registered:")
    rows = [(name, len(x), f"{sum(x):.1f}") for (name, _), x in by_study.items()]
    print_table(["study", "models", "MB"], rows)
    if args.dry_run or not (args.yes or _confirmed()):
        return print("Nothing was removed. `digitlab clean --yes` removes them.")
    with ExitStack() as locks:
        locks.enter_context(workspace.lock("registry"))
        for study in by_study:
            locks.enter_context(study_lock(workspace, *study))
        models = unregistered(workspace, models)  # one may have been, while the question stood
        for model in models:
            remove(workspace, model)
    return print(f"Removed {len(models)} models, {sum(sizes[x.model_id] for x in models):.1f} MB.")


def _confirmed() -> bool:
    try:
        return sys.stdin.isatty() and input("Remove them? [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        return False
