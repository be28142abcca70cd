"""Open the MLflow UI on this workspace, for this machine only. Ctrl-C stops it.

example:
  digitlab ui --port 5001
"""

import argparse
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress

from digitlab.cli.ports import LOOPBACK, add_port_options, announce, listen
from digitlab.cli.shell import say
from digitlab.errors import DigitlabError

# MLflow's defaults start 16 processes and take 2.5 GB.
SLIM = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_WORKERS": "1"}


def configure(parser: argparse.ArgumentParser) -> None:
    add_port_options(parser, default=5050)  # macOS keeps MLflow's usual 5000 for AirPlay


def run(args: argparse.Namespace) -> None:
    from digitlab.errors import without_passwords
    from digitlab.tracking.studies import latest_experiment_id
    from digitlab.tracking.workspace import Workspace

    workspace = Workspace()
    view = f"/#/experiments/{latest_experiment_id(workspace)}/runs?workflowType=machine_learning"
    if workspace.on_server:
        return announce(
            without_passwords(workspace.uri).replace(":***", "").rstrip("/") + view, args
        )
    with listen(args.port) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "mlflow", "server", "--host", LOOPBACK, "--port", str(port)]
    settings = os.environ | SLIM | {"MLFLOW_BACKEND_STORE_URI": workspace.uri}
    say("Starting MLflow. Ctrl-C stops it.")
    with tempfile.TemporaryFile() as log:
        server = subprocess.Popen(command, cwd=workspace.root, env=settings, stdout=log, stderr=log)
        try:
            if _comes_up(server, port):
                announce(f"http://{LOOPBACK}:{port}{view}", args)
            server.wait()
        finally:
            _stop(server)
        log.seek(0)
        last_words = log.read().decode(errors="replace").strip().rpartition("\n")[2]
    raise DigitlabError(f"MLflow's server stopped: {last_words}")


def _comes_up(server: subprocess.Popen[bytes], port: int) -> bool:
    while server.poll() is None:
        with suppress(OSError), socket.create_connection((LOOPBACK, port)):
            return True
        time.sleep(0.1)
    return False


def _stop(server: subprocess.Popen[bytes]) -> None:
    import psutil

    with suppress(psutil.NoSuchProcess):
        for process in [*psutil.Process(server.pid).children(recursive=True), server]:
            process.terminate()
    server.wait()
