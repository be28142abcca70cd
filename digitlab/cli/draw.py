"""Open a drawing pad in the browser, for this machine only. Ctrl-C stops it.

example:
  digitlab draw --port 5052
"""

import argparse

from digitlab.cli.ports import LOOPBACK, add_port_options, announce, listen
from digitlab.errors import DigitlabError


def configure(parser: argparse.ArgumentParser) -> None:
    add_port_options(parser, default=5051)


def run(args: argparse.Namespace) -> None:
    import uvicorn

    from digitlab.prediction.pad import create_app
    from digitlab.tracking.registry import list_versions
    from digitlab.tracking.workspace import Workspace

    if not list_versions(workspace := Workspace()):
        raise DigitlabError("no model is registered yet: run `digitlab register` first")
    server = uvicorn.Server(uvicorn.Config(create_app(workspace), log_level="error"))
    with listen(args.port) as socket:
        announce(f"http://{LOOPBACK}:{socket.getsockname()[1]}", args)
        server.run([socket])
