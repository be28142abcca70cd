"""Write a model as .onnx, .keras or .npz, or the recipe that trained it as .toml.

A model takes raw pixels: scaling and deskewing are part of it. No file is overwritten.

example:
  digitlab export models:/mnist@champion mnist.onnx
  digitlab export RUN_ID winner.toml
"""

import argparse
from pathlib import Path

from digitlab.cli.shell import say
from digitlab.data.atomic import atomic_write
from digitlab.errors import DigitlabError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model's URI, folder or .npz, or a run id")
    parser.add_argument("file", type=Path, metavar="FILE", help="its ending chooses the format")


def run(args: argparse.Namespace) -> None:
    from digitlab.analysis.records import FINE_TUNED_NOTE
    from digitlab.interop.files import WRITERS
    from digitlab.model.network import Network
    from digitlab.tracking.loading import load_network, run_of

    if (ending := args.file.suffix.lower()) not in (*WRITERS, ".toml"):
        raise DigitlabError(f"{args.file}: end it in {', '.join(WRITERS)} or .toml")
    if args.file.exists():
        raise DigitlabError(f"{args.file} already exists: choose another name, or remove it")
    with atomic_write(args.file) as file:
        if ending == ".toml":
            file.write((stored := run_of(args.model)).recipe.encode())
            if stored.is_fine_tuned:
                say(FINE_TUNED_NOTE)
        else:
            if not isinstance(network := load_network(args.model), Network):
                raise DigitlabError(
                    f"{args.model} is a {network.flavor} model, and is a file of its library "
                    f"already: register it, and give its URI to mlflow.{network.flavor}.load_model"
                )
            WRITERS[ending](network, file)
    print(f"Wrote {args.file}")
