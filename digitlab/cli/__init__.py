"""The `digitlab` command. Each subcommand is a module with `configure` and `run`."""

import argparse
import sys
from importlib import import_module

from digitlab.cli.shell import execute

COMMANDS = {
    "init": "make a workspace with editable studies and recipes",
    "data": "say how a dataset is read; preview or export it",
    "train": "train one network as a tracked run",
    "runs": "list the studies, or one study's leaderboard",
    "report": "rebuild a study's report from its stored runs",
    "evaluate": "write a report on any model, with labels that may be wrong",
    "compare": "give the paired difference of two studies, runs or models",
    "rerun": "train a stored run again and compare",
    "register": "register the best model and measure its test accuracy",
    "export": "write a model as ONNX, Keras or NumPy, or its recipe",
    "predict": "read the digits in pictures and data files",
    "draw": "open a drawing pad in the browser",
    "ui": "open the MLflow UI on this workspace",
    "clean": "remove models that are neither finalists nor registered",
}


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    parser = argparse.ArgumentParser(
        prog="digitlab",
        usage="digitlab COMMAND [OPTIONS]",
        description="Find out which digit-reading network works, and why.\n\ncommands:\n"
        + "\n".join(f"  {name:10}{summary}" for name, summary in COMMANDS.items()),
        epilog="example:\n  digitlab train --hidden 200 --epochs 5",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    if arguments == ["--version"]:
        print("digitlab", import_module("importlib.metadata").version("digitlab"))
        return
    parser.add_argument("command", choices=COMMANDS, help=argparse.SUPPRESS)
    name = parser.parse_args(arguments[:1] or ["--help"]).command
    # Only the chosen command is imported, and it imports its libraries when it runs.
    command = import_module(f"digitlab.cli.{name}")
    execute(
        f"digitlab {name}", command.__doc__ or "", command.configure, command.run, arguments[1:]
    )
