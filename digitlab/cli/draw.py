"""Open a drawing pad in the browser, for you alone. Ctrl-C stops it.

example:
  digitlab draw --port 5052
"""

import argparse

from digitlab.cli.ports import add_port_options, listen, serve
from digitlab.errors import DigitlabError


def configure(parser: argparse.ArgumentParser) -> None:
    add_port_options(parser, default=5051)


def run(args: argparse.Namespace) -> None:
    from digitlab.prediction.pad import create_app
    from digitlab.tracking.registry import list_versions
    from digitlab.tracking.workspace import Workspace

    if not (workspace := Workspace.if_any()) or not list_versions(workspace):
        raise DigitlabError(
            "no model is registered yet: run `digitlab train experiments/handwriting.toml "
            "--register`, or after a study `digitlab register`"
        )
    with listen(args.port) as listener:
        serve(create_app(workspace), listener, "", not args.no_browser, workspace.mlruns)
