"""How every command meets the terminal: arguments in, results out, mistakes in a line or two."""

import argparse
import atexit
import gc
import io
import json
import signal
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn

from digitlab.errors import DigitlabError


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message}\nSee `{self.prog} --help`.\n")


def execute(
    program: str,
    manual: str,
    configure: Callable[[argparse.ArgumentParser], None],
    run: Callable[[argparse.Namespace], None],
    arguments: Sequence[str] | None,
) -> None:
    """Run one command. `manual` is its description, then a paragraph that starts "example"."""
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            # Windows would write a file in a local code page, and not every console is UTF-8.
            encoding = stream.encoding if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    description, heading, example = manual.partition("\nexample")
    parser = Parser(
        prog=program,
        description=description,
        epilog=heading + example,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    # Searching the libraries for garbage, as they load and at exit, would cost a second.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        configure(parser)
        run(parser.parse_args(arguments))
    except (DigitlabError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt as interrupt:
        say(f"Stopped. {interrupt}".strip())
        sys.exit(130)


def add_json_option(parser: "argparse._ActionsContainer") -> None:
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def say(message: str) -> None:
    """Progress and remarks go to standard error, so that results can be piped."""
    print(message, file=sys.stderr, flush=True)


def print_json(result: Any) -> None:
    print(json.dumps(result, indent=2, allow_nan=False))


def print_table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    cells = [[str(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    for row in cells:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
