"""Train one network and log it as a run. Options override the recipe's settings.

example:
  digitlab train --hidden 200 --epochs 5
  digitlab train --data photos/ --register
  digitlab train --start-from models:/mnist@champion --data my-pictures/
"""

import argparse
import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from digitlab.cli.data_options import add_data_options, dataset_from, plain_warnings, source_from
from digitlab.cli.shell import add_json_option, print_json, print_table, say
from digitlab.errors import DigitlabError
from digitlab.model.config import OWN_FILE, Config, choices
from digitlab.model.scoring import METRICS, metric_name
from digitlab.tracking.location import with_starter

if TYPE_CHECKING:
    from digitlab.data.dataset import Dataset
    from digitlab.model.metrics import Metrics
    from digitlab.model.network import Network
    from digitlab.training.results import Epoch, Result

FEW_IMAGES = 50
COMMON = "hidden", "conv", "epochs", "learning_rate", "optimizer", "batch_size", "backend", "seed"
OF_TUTORIALS = "init", "init_scale", "bias", "targets", "input_range", "backprop", "shuffle"
FIGURES = "train_seconds", "validation_accuracy", "test_accuracy", "best_epoch", "ending"


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    parser.usage = "%(prog)s [RECIPE.toml] [--data DATA] [options]"
    add("recipe", nargs="?", type=Path, metavar="RECIPE.toml", help="a file of settings")
    add("--test", action="store_true", help="also measure on the test images")
    add("--register", action="store_true", help="then register it, as `digitlab register` does")
    add("--name", help="with --register, of the registered model (default: that of the data)")
    hint = f"what chooses the epoch and the champion: {', '.join(METRICS)}"
    add("--metric", default="accuracy", metavar="NAME", help=hint)
    add("--start-from", metavar="MODEL", help="fine-tune this model: a URI, run id or .npz")
    add("--threads", type=int, metavar="N", help="use at most this many (default: the free cores)")
    add_json_option(parser)
    _add_settings(parser, "common settings", COMMON)
    add_data_options(parser)
    others = [name for name in Config.model_fields if name not in (*COMMON, *OF_TUTORIALS)]
    _add_settings(parser, "further settings", others)
    _add_settings(parser, "settings that reproduce the tutorial programs", OF_TUTORIALS)


def _add_settings(parser: argparse.ArgumentParser, title: str, names: Sequence[str]) -> None:
    group = parser.add_argument_group(title)
    defaults = Config().as_text()
    for name in names:
        field = Config.model_fields[name]
        flag = f"--{name.replace('_', '-')}"
        hint = f"{field.description}" + ("" if field.default is None else f" ({defaults[name]})")
        if field.annotation is bool:
            group.add_argument(flag, action=argparse.BooleanOptionalAction, help=hint)
        else:
            group.add_argument(flag, metavar="|".join(choices(name)) or "X", help=hint)


def run(args: argparse.Namespace) -> None:
    from digitlab.backends.cores import limited_to
    from digitlab.training.gradients import gradient_fault
    from digitlab.training.loop import check_trainable, train_evaluate

    metric = metric_name(args.metric)
    config, dataset, start = _what_to_train(args)
    check_trainable(config, dataset)
    if fault := gradient_fault(config):
        say(f"Warning: {fault}")

    from digitlab.tracking.entries import STARTED_FROM
    from digitlab.tracking.loading import known_run
    from digitlab.tracking.single import SingleRuns
    from digitlab.tracking.workspace import Workspace

    runs = SingleRuns(Workspace(), dataset)
    with limited_to(args.threads):
        result = train_evaluate(
            config, dataset, test=args.test, on_epoch=show_epoch, start_from=start, metric=metric
        )
    name = f"{Path(config.backend).stem} {config.as_text()['hidden']}"
    tags = {STARTED_FROM: origin.id} if (origin := known_run(args.start_from)) else {}
    stored = runs.record(result, args.recipe.stem if args.recipe else name, tags)
    if result.remark:
        say(f"Note: {result.remark}")
    facts = {"run_id": stored.id, **{name: getattr(result, name) for name in FIGURES}}
    if result.cause:
        if args.json:
            print_json(facts)
        other = ", or check your `update`" if OWN_FILE.fullmatch(config.backend) else ""
        raise DigitlabError(
            f"run {stored.id} {result.cause}: lower the learning rate from {config.rate:g}{other}"
        )

    changes = _before_and_after(args, result, dataset) if start else []
    overlap = dataset.test_overlap if result.test_metrics else None
    if not args.json:
        _show_result(result, overlap, changes)
    registration = None
    if args.register:
        from digitlab.workflows.registration import register

        registration = register(stored.id, data=dataset, name=args.name)
    if not args.json:
        return print(f"\n{registration or _next_step(stored.id, result, dataset)}")
    facts |= {"metric": metric, "score": result.score, "warning": stored.warning}
    facts |= {"test_overlap": overlap, "classes": _class_figures(result)}
    facts |= {"fine_tuning": changes} if start else {}
    return print_json(facts | ({"registered": registration.as_json()} if registration else {}))


def _next_step(run_id: str, result: "Result", dataset: "Dataset") -> str:
    if result.metrics.counts.is_at_chance:
        return (
            f"Run {run_id} has learnt nothing. Look at the images and their labels with `digitlab "
            "data PATH --preview samples.png`, or train for longer."
        )
    step = f"To register it: digitlab register {run_id}"
    if dataset.are_photos and not result.config.conv:
        recipe = with_starter("digitlab train", "experiments/photos.toml")
        return f"Photos do far better with {recipe}, given the same --data.\n{step}"
    return step


def _what_to_train(args: argparse.Namespace) -> tuple[Config, "Dataset", "Network | None"]:
    given = {name: x for name in Config.model_fields if (x := getattr(args, name)) is not None}
    recipe = args.recipe and Config.from_toml(args.recipe)
    if not args.start_from:
        return (recipe or Config()).replace(**given), dataset_from(args), None

    from digitlab.tracking.loading import load_network
    from digitlab.workflows.finetuning import dataset_for, fine_tuning_config, fitted_to

    start = load_network(args.start_from)
    config = fitted_to(start, (recipe or fine_tuning_config(start)).replace(**given))
    with plain_warnings():
        return config, dataset_for(start, source_from(args)), start


def _before_and_after(
    args: argparse.Namespace, result: "Result", dataset: "Dataset"
) -> list[dict[str, Any]]:
    """A fine-tuned model beside its start, on held-out images of the new and the original data."""
    from digitlab.tracking.loading import run_of
    from digitlab.tracking.origin import reload_data
    from digitlab.tracking.workspace import Workspace

    assert result.start_from
    new = dataset.with_classes(result.network.classes)
    parts = {f"{new.name}, validation": new.validation} if result.config.hold_out else {}
    if new.test and (args.test or len(new.validation) < FEW_IMAGES):  # too few to seal
        parts[f"{new.name}, test"] = new.test
    try:
        origin = run_of(args.start_from)
        old = reload_data(Workspace(), origin).with_classes(new.classes)
        part = "validation" if origin.config.hold_out else "among its training images"
        parts.setdefault(f"{old.name}, {part}", old.validation)
    except DigitlabError:
        say(
            "Note: the data that the model first learnt is unknown or changed, and is not measured."
        )
    networks = {"before": result.start_from, "after": result.network}
    return [
        {"data": name, "images": len(part)}
        | {
            when: float((x.scores(part.pixels).argmax(axis=1) == part.labels).mean())
            for when, x in networks.items()
        }
        for name, part in parts.items()
    ]


def show_epoch(epoch: "Epoch") -> None:
    parts = {"training": epoch.train_accuracy, "validation": epoch.validation_accuracy}
    parts["test"] = epoch.test_accuracy
    shares = ", ".join(f"{part} {x:.2%}" for part, x in parts.items() if x is not None)
    say(f"epoch {epoch.number}: loss {epoch.train_loss:.4f}, {shares}, {epoch.seconds:.2f} s")


def show_classes(metrics: "Metrics", classes: Sequence[object]) -> None:
    rows = [
        [name, count, *("" if share is None else f"{share:.2%}" for share in shares)]
        for name, count, *shares in _class_rows(metrics, classes)
    ]
    print_table(["class", "images", "accuracy (recall)", "precision"], rows)


def _class_rows(metrics: "Metrics", classes: Sequence[object]) -> list[tuple[Any, ...]]:
    shares = metrics.class_accuracy, metrics.precision
    known = ([None if math.isnan(x) else x for x in each.tolist()] for each in shares)
    return list(zip(classes, metrics.confusion.sum(axis=1).tolist(), *known, strict=True))


def _class_figures(result: "Result") -> list[dict[str, Any]]:
    rows = _class_rows(result.test_metrics or result.metrics, result.network.classes)
    names, part = ("class", "images", "accuracy", "precision"), _part(result)
    return [{**dict(zip(names, row, strict=True)), "on": part} for row in rows]


def _part(result: "Result") -> str:
    return "test" if result.test_metrics else "validation" if result.config.hold_out else "training"


def _figures(part: str, metrics: "Metrics", metric: str) -> str:
    from digitlab.analysis.wording import warning_clause

    text = f"{part} accuracy {metrics.accuracy:.2%}"
    if metric != "accuracy":
        text += f" and {METRICS[metric].title} {METRICS[metric].of_counts(metrics.counts):.2%}"
    warning = metrics.counts.warning
    return f"{text}, but {warning_clause(warning)}" if warning else text


def _show_result(result: "Result", overlap: int | None, changes: list[dict[str, Any]]) -> None:
    if _part(result) != "training":
        print(f"\nOn the {_part(result)} images:")
        show_classes(result.test_metrics or result.metrics, result.network.classes)
    ending = "Stopped on a plateau at" if result.ending == "plateau" else "Trained to"
    print(f"\n{ending} epoch {len(result.history)}, in {result.train_seconds:.1f} s.")
    own = "validation" if result.config.hold_out else "training"
    test = (
        f"; {_figures('test', result.test_metrics, result.metric)}" if result.test_metrics else ""
    )
    test += f" ({overlap:,} test images are also training images)" if overlap else ""
    print(
        f"Epoch {result.best_epoch} is kept: {_figures(own, result.metrics, result.metric)}{test}."
    )
    if (count := len(result.metrics.labels)) < FEW_IMAGES:
        print(f"That says little: one {own} image is {100 / count:.0f} points.")
    if changes:
        print()
        rows = [
            [x["data"], x["images"], f"{x['before']:.2%}", f"{x['after']:.2%}"] for x in changes
        ]
        print_table(["images", "count", "before", "after"], rows)
