"""Kernels that different processes have cached, loaded into one."""

import os
import shutil

import pytest

from digitlab.backends.kernels import cache
from tests.helpers import ROOT, python

# As our tiles and switches: subroutines of one name and one signature, with different code.
KERNELS = """
from digitlab.backends.kernels.compiler import kernel, subroutine

def powers(factor):
    def power(n):
        return 1 if n == 0 else factor * own(n - 1)  # recursive, so that it stays a call

    own = subroutine(power)
    return own

of_two, of_three = powers(2), powers(3)

@kernel
def two_to(n):
    return of_two(n)

@kernel
def three_to(n):
    return of_three(n)

@kernel
def last(values):
    return values[-1]
"""


@pytest.fixture
def evaluate(tmp_path):
    (tmp_path / "toy.py").write_text(KERNELS)
    options = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}

    def in_new_process(expression, **more):
        code = f"import os, numpy; from toy import *; print({expression})"
        outcome = python("-c", code, env=options, cwd=tmp_path, **more)
        assert outcome.code == 0, outcome.err
        return outcome.out.strip()

    return in_new_process


def test_namesakes_from_different_processes_do_not_clash(evaluate):
    assert (evaluate("two_to(4)"), evaluate("three_to(4)")) == ("16", "81")
    hits = "len(two_to.stats.cache_hits), len(three_to.stats.cache_hits)"
    assert evaluate(f"two_to(4), three_to(4), {hits}") == "16 81 1 1"


def test_code_for_other_arguments_is_never_loaded(evaluate, tmp_path):
    both = "last(numpy.arange(3)), last(numpy.arange(3.0) / 4)"
    assert evaluate(both) == "2 0.5"
    one, other = sorted(tmp_path.glob("cache/**/*last*.nbc"))
    shutil.copyfile(one, other)  # as when two processes choose the same file at once
    assert evaluate(both) == "2 0.5"


def test_a_full_disk_only_costs_time(evaluate):
    resource = pytest.importorskip("resource")
    limit = resource.RLIMIT_FSIZE, (2000, 2000)
    assert evaluate("two_to(4)", preexec_fn=lambda: resource.setrlimit(*limit)) == "16"
    assert evaluate("two_to(4)") == "16"


def test_the_cache_notices_a_constant_in_another_folder(tmp_path, monkeypatch):
    digests = []
    for name in "before", "after":
        package = shutil.copytree(ROOT / "digitlab", tmp_path / name / "digitlab")
        if name == "after":
            path = package / "model" / "optimizers.py"
            path.write_text(path.read_text("utf-8").replace("0.999", "0.99"), "utf-8")
        monkeypatch.setattr(cache, "ROOT", package.parent)
        digests.append(cache._digest(package / "backends" / "kernels" / "batches.py"))
    assert digests[0] != digests[1]
