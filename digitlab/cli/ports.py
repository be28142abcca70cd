"""What the two commands that serve a page share."""

import argparse
import html
import os
import socket
import tempfile
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from digitlab.errors import DigitlabError

LOOPBACK = "127.0.0.1"


def add_port_options(parser: argparse.ArgumentParser, default: int) -> None:
    parser.add_argument("--port", type=int, default=default, help="default: %(default)s")
    parser.add_argument("--no-browser", action="store_true", help="only print the address")


def listen(port: int) -> socket.socket:
    try:
        listener = socket.create_server((LOOPBACK, port))
    except OverflowError:
        raise DigitlabError(f"the port can't be {port}: give 1024 to 65535") from None
    except OSError:
        raise DigitlabError(f"port {port} is in use or closed: try --port {port + 1}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer waits 40 ms
    return listener


def serve(app: Any, listener: socket.socket, view: str, browse: bool, folder: Path) -> None:
    """Serve to the owner alone, until stopped. In this process, so that nothing outlives it."""
    import uvicorn

    from digitlab.cli.access import Guard

    guard = Guard(app)
    address = f"http://{LOOPBACK}:{listener.getsockname()[1]}/{guard.token}/{view}"
    print(f"Open {address}", flush=True)
    config = uvicorn.Config(guard, log_level="error", timeout_graceful_shutdown=2)
    with _opened(address, folder) if browse else nullcontext():
        uvicorn.Server(config).run([listener])


@contextmanager
def _opened(address: str, folder: Path) -> Iterator[None]:
    """Open a browser through a private file, since every user can see a process's arguments."""
    place = folder if os.access(folder, os.W_OK) else None  # a sandboxed browser can't see /tmp
    with tempfile.TemporaryDirectory(prefix="open-", dir=place) as private:
        page = Path(private, "digitlab.html")
        page.write_text(f'<meta http-equiv="refresh" content="0;url={html.escape(address)}">')
        # A browser in the terminal would hold the server up.
        threading.Thread(target=webbrowser.open, args=[page.as_uri()], daemon=True).start()
        yield
