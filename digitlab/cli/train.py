"""Train one network and log it as a run. Options override the recipe's settings.

example:
  digitlab train --hidden 200 --epochs 5
  digitlab train experiments/scratch_book.toml --test
"""

import argparse
import typing
from pathlib import Path
from typing import TYPE_CHECKING

from digitlab.cli.data_options import add_data_options, dataset_from
from digitlab.cli.shell import add_json_option, print_json, print_table, say
from digitlab.errors import DigitlabError
from digitlab.model.config import Config, choices

if TYPE_CHECKING:
    from digitlab.model.metrics import Metrics
    from digitlab.training.loop import Epoch, Result


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recipe", nargs="?", type=Path, metavar="RECIPE.toml", help="of settings")
    parser.add_argument("--test", action="store_true", help="also measure on the test images")
    add_json_option(parser)
    add_data_options(parser)
    group, defaults = parser.add_argument_group("settings"), Config().as_text()
    for name, field in Config.model_fields.items():
        flag = f"--{name.replace('_', '-')}"
        hint = f"{field.description}" + ("" if field.default is None else f" ({defaults[name]})")
        if field.annotation is bool:
            group.add_argument(flag, action=argparse.BooleanOptionalAction, help=hint)
        else:
            group.add_argument(flag, metavar="|".join(choices(name)) or "X", help=hint)


def run(args: argparse.Namespace) -> None:
    from digitlab.training.loop import check_trainable, train_evaluate

    given = {name: x for name in Config.model_fields if (x := getattr(args, name)) is not None}
    config = (Config.from_toml(args.recipe) if args.recipe else Config()).replace(**given)
    dataset = dataset_from(args)
    check_trainable(config, dataset)

    from digitlab.tracking.single import SingleRuns
    from digitlab.tracking.workspace import Workspace

    runs = SingleRuns(Workspace(), dataset)
    result = train_evaluate(config, dataset, test=args.test, on_epoch=show_epoch)
    name = f"{config.backend} {config.as_text()['hidden']}"
    stored = runs.record(result, args.recipe.stem if args.recipe else name)
    if args.json:
        figures = "train_seconds", "validation_accuracy", "test_accuracy", "best_epoch", "ending"
        print_json({"run_id": stored.id, **{name: getattr(result, name) for name in figures}})
    if result.ending == "diverged":
        raise DigitlabError(
            f"run {stored.id} {stored.cause}: lower the learning rate from {config.rate:g}"
        )
    if not args.json:
        _show_result(result)
        print(f"\nTo register it: digitlab register {stored.id}")


def show_epoch(epoch: "Epoch") -> None:
    parts = {"training": epoch.train_accuracy, "validation": epoch.validation_accuracy}
    parts["test"] = epoch.test_accuracy
    marks = ", ".join(f"{part} {x:.2%}" for part, x in parts.items() if x is not None)
    say(f"epoch {epoch.number}: loss {epoch.train_loss:.4f}, {marks}, {epoch.seconds:.2f} s")


def show_classes(metrics: "Metrics", classes: typing.Sequence[object]) -> None:
    columns = classes, metrics.confusion.sum(axis=1), metrics.class_accuracy, metrics.precision
    rows = [
        [name, count, *(f"{share:.2%}".replace("nan%", "") for share in shares)]
        for name, count, *shares in zip(*columns, strict=True)
    ]
    print_table(["class", "images", "accuracy (recall)", "precision"], rows)


def _show_result(result: "Result") -> None:
    own = "validation" if result.config.hold_out else "training"
    print(f"\nOn the {'test' if result.test_metrics else own} images:")
    show_classes(result.test_metrics or result.metrics, result.network.classes)
    ending = "Stopped on a plateau at" if result.ending == "plateau" else "Trained to"
    print(f"\n{ending} epoch {len(result.history)}, in {result.train_seconds:.1f} s.")
    print(
        f"Epoch {result.best_epoch} is kept: {own} accuracy {result.metrics.accuracy:.2%}", end=""
    )
    print(f", test accuracy {result.test_accuracy:.2%}." if result.test_metrics else ".")
