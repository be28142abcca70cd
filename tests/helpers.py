import io
import json
import os
import runpy
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import psutil
import pytest
from optuna.distributions import FloatDistribution

from digitlab import Config, Study, cli
from digitlab.search.rules import log2_inputs

ROOT = Path(__file__).parents[1]
HAS_KERAS = bool(find_spec("tensorflow"))
SMALL_STUDY = Study(
    name="small",
    base=Config(epochs=4, batch_size=16),
    vary={"hidden": [log2_inputs, 40, 80]},
    tune={"learning_rate": FloatDistribution(0.01, 0.2, log=True)},
    trials=3,
    seeds=3,
    question="Is <b>this</b> small?",
)


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    def refused(self, *phrases):
        """A user's mistake: a line or two that hold these phrases, and no traceback."""
        message = self.err[self.err.index("error: ") :]
        assert self.code != 0
        assert "Traceback" not in self.err
        assert len(message.strip().splitlines()) <= 2
        assert all(phrase in message for phrase in phrases), message
        return True


def command(*arguments, main=cli.main):
    """Run a command in this process, which spares loading the libraries again."""
    out, err, code = io.StringIO(), io.StringIO(), 0
    with redirect_stdout(out), redirect_stderr(err):
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as stop:
            code = 1 if isinstance(stop.code, str) else stop.code or 0
            err.write(stop.code if isinstance(stop.code, str) else "")
    return Outcome(code, out.getvalue(), err.getvalue())


def small_study(*arguments):
    return command("--data", "digits", *arguments, main=SMALL_STUDY.main)


def script(path, *arguments):
    """Run a script in this process, as `python PATH ARGUMENTS` would."""

    def main(words):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(sys, "argv", [str(path), *words])
            patch.syspath_prepend(Path(path).parent)
            runpy.run_path(str(path), run_name="__main__")

    return command(*arguments, main=main)


def python(*arguments, **options):
    done = subprocess.run(
        [sys.executable, *map(str, arguments)], capture_output=True, encoding="utf-8", **options
    )
    return Outcome(done.returncode, done.stdout, done.stderr)


@contextmanager
def background(*arguments, **options):
    """A process that ends with the block, along with its children."""
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, **options}
    with psutil.Popen([*map(str, arguments)], text=True, **options) as process:
        try:
            yield process
        finally:
            with suppress(psutil.NoSuchProcess):
                for each in [process, *process.children(recursive=True)]:
                    with suppress(psutil.NoSuchProcess):
                        each.kill()


def until(condition, seconds=120, pause=0.05):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(pause)
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def answers(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def need(found, what):
    """Skip where a program is missing, except in CI, which installs them all."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")
    return found


def write_bitmaps(folder, images, labels):
    folder.mkdir(parents=True)
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        rows = ["".join(map(str, row)) for row in image // 128]
        (folder / f"{label}_{number}.txt").write_bytes("\r\n".join([*rows, ""]).encode())
    (folder / ".DS_Store").write_bytes(b"\0\0\0\1Bud1")
    (folder / "notes.txt").write_text("from the book")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
