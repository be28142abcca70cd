"""What the two commands that serve a page share."""

import argparse
import socket
import webbrowser

from digitlab.errors import DigitlabError

LOOPBACK = "127.0.0.1"


def add_port_options(parser: argparse.ArgumentParser, default: int) -> None:
    parser.add_argument("--port", type=int, default=default, help="default: %(default)s")
    parser.add_argument("--no-browser", action="store_true", help="only print the address")


def listen(port: int) -> socket.socket:
    try:
        return socket.create_server((LOOPBACK, port))
    except OverflowError:
        raise DigitlabError(f"the port can't be {port}: give 1024 to 65535") from None
    except OSError:
        raise DigitlabError(f"port {port} is in use or closed: try --port {port + 1}") from None


def announce(address: str, args: argparse.Namespace) -> None:
    print(f"Open {address}", flush=True)
    if not args.no_browser:
        webbrowser.open(address)
