import os
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import alembic.command
import pytest
from alembic.script import ScriptDirectory
from mlflow.store.db import utils as schema

from digitlab.tracking import database
from digitlab.tracking.schema import url_of
from digitlab.tracking.workspace import Workspace
from tests.helpers import SMALL_STUDY, Outcome, command, contents, need, python
from tests.stores import assert_whole, collect_garbage

TRAIN = "train", "--data", "digits", "--epochs", 2, "--json"


def test_the_root_is_the_nearest_marked_folder(studied, tmp_path, monkeypatch):
    monkeypatch.delenv("DIGITLAB_WORKSPACE")
    (inner := studied / "a" / "b").mkdir(parents=True)
    monkeypatch.chdir(inner)
    assert Workspace().root == studied
    monkeypatch.chdir(tmp_path)
    assert Workspace(near=inner).root == studied


def test_another_projects_store_is_never_adopted(workspace, monkeypatch):
    monkeypatch.delenv("DIGITLAB_WORKSPACE")
    (workspace / "mlruns" / "workspace.json").unlink()
    before = contents(workspace)
    assert command("runs", "--json").json == []
    assert command(*TRAIN).refused("another project's MLflow store")
    assert command("init", ".").refused("another project's MLflow store")
    assert contents(workspace) == before
    (inner := workspace / "inner").mkdir()
    monkeypatch.chdir(inner)
    assert Workspace().root == inner


@pytest.mark.parametrize(
    "words", ["runs", "runs x", "ui", "clean", "register", "report", "rerun " + "f" * 32]
)
def test_reading_creates_nothing(words, empty_folder, monkeypatch):
    monkeypatch.delenv("DIGITLAB_WORKSPACE")
    outcome = command(*words.split())
    assert re.search("yet|nothing", outcome.out + outcome.err)
    assert not list(empty_folder.iterdir())


def test_plain_mlflow_in_a_copy_spares_the_original(studied, tmp_path):
    client = Workspace().client
    theirs = client.create_run(client.create_experiment("by hand", str(studied / "mlruns" / "7")))
    client.log_text(theirs.info.run_id, "mine", "note.txt")
    command("register")
    before, copy = contents(studied), shutil.copytree(studied, tmp_path / "copy")
    collect_garbage(copy, "small", "by hand")
    assert contents(studied) == before
    assert not [*copy.rglob("evaluation.npz"), *copy.rglob("note.txt")]


@pytest.mark.parametrize(
    "place", ["my lab 手写数字", "100%20 sure #1" + ("" if os.name == "nt" else "?")]
)
def test_a_copy_works_and_leaves_the_original_alone(place, studied, digits, tmp_path, monkeypatch):
    command("data", "digits", "--export", "own.npz")
    run_id = command(*TRAIN, "--data", "own.npz").json["run_id"]
    first = command("register", "--json").json
    before = contents(studied)
    monkeypatch.setenv(
        "DIGITLAB_WORKSPACE", str(copy := shutil.copytree(studied, tmp_path / place))
    )
    monkeypatch.chdir(copy)

    SMALL_STUDY.run(digits, name="small", seeds=4, workers=1)
    assert "Removed 9 models" in command("clean", "--yes").out
    assert contents(studied) == before
    shutil.rmtree(studied)
    assert command("rerun", run_id, "--json").json["matches"]
    assert f"{first['test_accuracy']:.2%}" in command("predict", "own.npz").out
    assert not studied.exists()
    assert {path.name for path in tmp_path.iterdir()} == {place}


@pytest.mark.skipif(os.name != "posix", reason="links need an administrator on Windows")
def test_clean_in_a_copy_spares_what_a_link_leads_to(empty_folder, digits, tmp_path, monkeypatch):
    (tmp_path / "scratch").mkdir()
    (empty_folder / "mlruns").symlink_to(tmp_path / "scratch")
    replace(SMALL_STUDY, trials=1, seeds=1).run(digits, workers=1)
    models = set(tmp_path.glob("scratch/**/network.npz"))
    copy = shutil.copytree(empty_folder, tmp_path / "copy", symlinks=True)
    monkeypatch.setenv("DIGITLAB_WORKSPACE", str(copy))
    assert "3 models are left alone" in command("clean", "--yes").out
    assert set(tmp_path.glob("scratch/**/network.npz")) == models
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DIGITLAB_WORKSPACE", str(empty_folder.rename(tmp_path / "moved")))
    assert "Removed 3 models" in command("clean", "--yes").out


@pytest.mark.parametrize(
    ("location", "home", "expected"),
    [
        (r"C:\my lab\mlruns\7\run", r"C:\my lab\mlruns", "mlruns/7/run"),
        ("file:///c:/my%20lab/mlruns/7", r"C:\my lab\mlruns", "mlruns/7"),
        (r"file:C:\lab\mlruns/7", r"C:\lab\mlruns", "mlruns/7"),
        ("file:///a%2520b/mlruns/7", "/a%20b/mlruns", "mlruns/7"),
        ("/lab/mlruns-2/7", "/lab/mlruns", "/lab/mlruns-2/7"),
        ("/Lab/mlruns/7", "/lab/mlruns", "/Lab/mlruns/7"),
        ("s3://lab/mlruns/7", "/lab/mlruns", "s3://lab/mlruns/7"),
    ],
)
def test_every_spelling_of_a_place_in_the_workspace_becomes_relative(location, home, expected):
    assert database.relative(location, [home]) == expected


def test_an_mlflow_with_other_insides_is_named(workspace, monkeypatch):
    with closing(sqlite3.connect("mlflow.db")) as connection, connection:
        connection.execute("ALTER TABLE experiment_tags RENAME TO notes")
    assert command(*TRAIN).refused("does not know the insides of MLflow 3.")
    monkeypatch.delattr(schema, "_get_alembic_config")
    assert command(*TRAIN).refused("does not know the insides of MLflow 3.", "_get_alembic")


@pytest.mark.skipif(os.name != "posix", reason="it uses POSIX permissions")
def test_other_users_can_read_neither_runs_nor_models(empty_folder):
    command(*TRAIN)
    assert [Path(x).stat().st_mode & 0o077 for x in ("mlflow.db", "mlruns")] == [0, 0]


def test_a_newer_format_is_refused_untouched(studied):
    (studied / "mlruns" / "workspace.json").write_text('{"format": 4}')
    before = contents(studied)
    assert command(*TRAIN).refused("format 4", "upgrade digitlab")
    assert contents(studied) == before


def test_a_newer_schema_is_refused_untouched(studied):
    with closing(sqlite3.connect("mlflow.db")) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = 'future'")
    before = contents(studied)
    assert command(*TRAIN).refused("newer MLflow")
    assert contents(studied) == before


def test_an_older_schema_is_upgraded_after_a_backup(studied):
    config = schema._get_alembic_config(url_of(studied / "mlflow.db"))
    older = list(ScriptDirectory.from_config(config).walk_revisions())[2].revision
    alembic.command.downgrade(config, older)
    before = (studied / "mlflow.db").read_bytes()
    assert command("register", "--json").json["champion"]
    assert (studied / f"mlflow.db.{older}.backup").read_bytes() == before
    assert_whole("small")


def test_a_damaged_database_is_named_and_kept(workspace):
    (workspace / "mlflow.db").write_text("not a database, but somebody's")
    assert command("runs").refused("not a database")
    assert (workspace / "mlflow.db").read_text().endswith("somebody's")


@pytest.mark.skipif(os.name != "posix", reason="it uses POSIX permissions")
def test_a_read_only_workspace_can_be_read_and_refuses_training(studied):
    Workspace()
    program = [sys.executable, "-m", "digitlab"]
    if os.geteuid() == 0:  # root must give up its right to ignore permissions
        program[:0] = need(shutil.which("setpriv"), "setpriv"), "--bounding-set=-dac_override"
    before = contents(studied)
    subprocess.run(["chmod", "-R", "a-w", studied], check=True)
    runs, report, train = (
        subprocess.run([*program, *map(str, x)], capture_output=True, text=True)
        for x in (["runs", "small"], ["report", "--export", studied.parent / "out"], TRAIN)
    )
    subprocess.run(["chmod", "-R", "u+w", studied], check=True)
    assert "log2(in)" in runs.stdout
    assert (report.returncode, (studied.parent / "out/findings.md").exists()) == (0, True)
    assert Outcome(train.returncode, "", train.stderr).refused("Permission denied")
    assert "epoch 1" not in train.stderr
    assert contents(studied) == before


def test_nothing_connects_to_another_machine(workspace):
    code = """import os, sys
def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        os._exit(99)
sys.addaudithook(refuse)
from digitlab.cli import main
main(["train", "--epochs", "1", "--hidden", "8"]); main(["register"]); main(["runs"])"""
    # MLflow keeps quiet of its own accord where it sees one of these.
    hints = "MLFLOW", "CI", "PYTEST", "GITHUB", "DO_NOT_TRACK"
    plain = {name: value for name, value in os.environ.items() if not name.startswith(hints)}
    assert python("-c", code, env=plain).code == 0
