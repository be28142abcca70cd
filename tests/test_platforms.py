"""What differs between systems, as far as any one of them can show it."""

import os
from pathlib import Path

import psutil
import pytest

from digitlab import errors, open_report, register
from tests.helpers import command, python
from tests.prediction.handwriting import write


def test_a_python_call_leaves_no_file_of_the_workspace_open(studied):
    open_report("small", test=True)
    register("small")
    assert [x.path for x in psutil.Process().open_files() if studied in Path(x.path).parents] == []


def test_paths_leave_room_under_the_limit_of_windows(studied):
    command("register", "--refit")
    command("train", "--data", "digits", "--epochs", 1, "--conv", 4)
    assert max(len(str(x.relative_to(studied))) for x in studied.rglob("*")) < 130


@pytest.mark.parametrize(("system", "line"), [("nt", 'cd "my lab"'), ("posix", "cd 'my lab'")])
def test_commands_are_quoted_for_the_systems_shell(system, line, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(os, "name", system)
        quoted = errors.command_line("cd", "my lab")
    assert quoted == line


def test_a_pattern_is_expanded_and_redirected_output_is_utf_8(empty_folder):
    write("7").save("七.png")
    done = python(
        *("-m", "digitlab", "predict", "*.png", "--csv"),
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
    )
    assert "七.png,7," in done.out


def test_a_training_is_quiet_without_git(workspace):
    arguments = "-m", "digitlab", "train", "--data", "digits", "--epochs", 1
    done = python(*arguments, env=os.environ | {"PATH": ""})
    assert (done.code, "git" in done.err.lower()) == (0, False)


def test_messages_name_a_command_that_works_in_this_folder(empty_folder):
    assert "`digitlab init .` and then `python studies/hidden_size.py`" in command("report").err
    command("init", ".")
    assert "with `python studies/hidden_size.py`" in command("report").err


def test_a_fault_of_code_is_not_blamed_on_the_file():
    assert "damaged" in str(errors.unreadable("a.tar", EOFError("it ends early")))
    assert "may be sound" in str(errors.unreadable("a.tar", TypeError("no such argument")))
