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
    sizes = defaultdict(list)
    for spare in spares:
        sizes[spare.study].append(spare.size / 1e6)
    print("These models are neither finalists nor registered:")
    print_table(["study", "models", "MB"], [(x, len(y), f"{sum(y):.1f}") for x, y in sizes.items()])
    if args.dry_run or not (args.yes or _confirmed()):
        return print("Nothing was removed. `digitlab clean --yes` removes them.")
    with ExitStack() as locks:
        locks.enter_context(workspace.lock("registry"))
        for study in sizes:
            locks.enter_context(study_lock(workspace, study))
        # One may have been registered while the question stood.
        named = {spare.folder for spare in spares}
        spares = [spare for spare in find_spares(workspace) if spare.folder in named]
        for spare in spares:
            remove(workspace, spare)
    return print(f"Removed {len(spares)} models, {sum(x.size for x in spares) / 1e6:.1f} MB.")


def _confirmed() -> bool:
    try:
        return sys.stdin.isatty() and input("Remove them? [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        return False
