"""Open a drawing pad in the browser, for you alone. Ctrl-C stops it.

example:
  digitlab draw --port 5052
"""

import argparse
from pathlib import Path

from digitlab.cli.ports import add_port_options, listen, serve


def configure(parser: argparse.ArgumentParser) -> None:
    add_port_options(parser, default=5051)


def run(args: argparse.Namespace) -> None:
    from digitlab.prediction.pad import create_app

    with listen(args.port) as listener:
        serve(create_app(), listener, "", not args.no_browser, Path.cwd())
