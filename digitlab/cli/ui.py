"""Open the MLflow UI on this workspace, for you alone. Ctrl-C stops it.

example:
  digitlab ui
  digitlab ui hidden-size --port 5001
"""

import argparse
import os
import re
import webbrowser

from digitlab.cli.ports import add_port_options, listen, serve
from digitlab.cli.shell import say


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("study", nargs="?", metavar="STUDY", help="default: the latest")
    add_port_options(parser, default=5050)  # macOS keeps MLflow's usual 5000 for AirPlay


def run(args: argparse.Namespace) -> None:
    from digitlab.tracking import browsing, location
    from digitlab.tracking.workspace import Workspace

    # In a folder that is meant as a workspace, the UI may be started before the first study.
    is_meant = "DIGITLAB_WORKSPACE" in os.environ or location.is_marked(location.find_root())
    workspace = Workspace(create=is_meant)
    view = browsing.first_view(workspace, args.study)
    if workspace.on_server:
        address = re.sub("(?<=://).*@", "", workspace.uri).rstrip("/") + f"/{view}"
        print(f"Open {address}", flush=True)
        if not args.no_browser:
            webbrowser.open(address)
        return
    with listen(args.port) as listener:
        say("Starting MLflow. Ctrl-C stops it.")
        serve(browsing.create_app(workspace), listener, view, not args.no_browser, workspace.mlruns)
