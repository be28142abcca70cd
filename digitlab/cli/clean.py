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
    from digitlab.tracking.cleaning import find_spares, remove
    from digitlab.tracking.studies import study_lock
    from digitlab.tracking.workspace import Workspace

    if not (workspace := Workspace.if_any()) or not (spares := find_spares(workspace)):
        return print("There is nothing to remove.")
    sizes = {spare.model_id: spare.size() / 1e6 for spare in spares}
    by_study = defaultdict(list)
    for spare in spares:
        by_study[spare.study.name, spare.study.id].append(sizes[spare.model_id])
    print("These models are neither finalists nor registered:")
    rows = [(name, len(x), f"{sum(x):.1f}") for (name, _), x in by_study.items()]
    print_table(["study", "models", "MB"], rows)
    if args.dry_run or not (args.yes or _confirmed()):
        return print("Nothing was removed. `digitlab clean --yes` removes them.")
    with ExitStack() as locks:
        locks.enter_context(workspace.lock("registry"))
        for study in by_study:
            locks.enter_context(study_lock(workspace, *study))
        # One may have been registered while the question stood.
        spares = [spare for spare in find_spares(workspace) if spare.model_id in sizes]
        remove(workspace, spares)
    return print(f"Removed {len(spares)} models, {sum(sizes[x.model_id] for x in spares):.1f} MB.")


def _confirmed() -> bool:
    try:
        return sys.stdin.isatty() and input("Remove them? [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        return False
