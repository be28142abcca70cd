"""Train a stored run again from what was logged, and compare the weights. Nothing is stored.

example:
  digitlab rerun RUN_ID
"""

import argparse
import sys

from digitlab.cli.data_options import add_data_options, dataset_from
from digitlab.cli.shell import add_json_option, print_json, say
from digitlab.errors import DigitlabError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "run_id", metavar="RUN_ID", help="from `digitlab runs STUDY --csv` or the UI"
    )
    add_json_option(parser)
    add_data_options(parser, default=None)


def run(args: argparse.Namespace) -> None:
    from digitlab.tracking.origin import reload_data
    from digitlab.tracking.runs import StoredDetails, get_run, network_of
    from digitlab.tracking.workspace import Workspace
    from digitlab.training.loop import train_evaluate

    stored = get_run(workspace := Workspace(), args.run_id)
    if stored.ending == "failed":
        raise DigitlabError(f"run {stored.id} failed, so it has nothing to compare: {stored.cause}")
    dataset = reload_data(workspace, stored.origin, dataset_from(args) if args.data else None)
    losses = StoredDetails(workspace).curve(stored, "train_loss")
    pruned_at = len(losses) if stored.ending == "pruned" else None
    say(f"Training run {stored.id} again.")
    result = train_evaluate(stored.config, dataset, on_epoch=lambda x: x.number == pruned_at)

    same = {
        "ending": result.ending == stored.ending,
        "losses": [epoch.train_loss for epoch in result.history] == losses,
        "accuracy": result.validation_accuracy == stored.validation_accuracy,
    }
    if stored.model_id:
        old, new = network_of(workspace, stored), result.network
        pairs = zip(old.weights + old.biases, new.weights + new.biases, strict=True)
        same["weights"] = all((before == after).all() for before, after in pairs)
    matches = all(same.values())
    accuracies = stored.validation_accuracy, result.validation_accuracy
    if args.json:
        print_json({"matches": matches, "same": same, "validation_accuracies": accuracies})
    elif matches:
        print(f"It matches exactly: the same {', '.join(same)}.")
    else:
        print(f"It differs in {', '.join(name for name in same if not same[name])}.")
        print("Validation accuracy was {} and is now {}.".format(*accuracies))
        print("Another processor or library version rounds differently: see the run's tags.")
    if not matches:
        sys.exit(1)
