"""Whatever a user does in MLflow's UI, digitlab loses nothing and says nothing false."""

import re
import shutil
from pathlib import Path

import pytest

from digitlab import open_report
from digitlab.tracking.running import OpenStudy
from digitlab.tracking.workspace import Workspace
from tests.helpers import SMALL_STUDY, command, small_study
from tests.stores import children, collect_garbage, finished, mlflow_runs, parents

NOTE = "mlflow.note.content"


def notes():
    experiment = Workspace().client.get_experiment_by_name("small")
    return experiment.tags[NOTE], parents("small")[0].data.tags[NOTE]


def test_the_answer_is_replaced_and_a_users_note_stays(studied, digits, monkeypatch):
    client, [parent], before = Workspace().client, parents("small"), notes()[0]
    first, rest = before.split("\n\n", 1)
    typed = first.replace(" <!--", " Really? <!--")
    edited = f"Ask *Ana* first.\n\n{typed}\n\n{rest}\nSee the notebook."

    def save(text):
        client.set_tag(parent.info.run_id, NOTE, text)
        client.set_experiment_tag(parent.info.experiment_id, NOTE, text)

    save(edited)
    seen, show = [], OpenStudy.show_progress
    monkeypatch.setattr(OpenStudy, "show_progress", lambda *x: (show(*x), seen.append(notes())))
    report = SMALL_STUDY.run(digits, name="small", seeds=7, workers=1)
    assert all("no answer yet. Reload this page" in note for note in seen[0])
    # The second and third come from pages that were left open.
    for stale in None, edited, seen[0][0]:
        if stale:
            save(stale)
            command("report")
        for note in notes():
            assert report.findings[0] in note.partition("\n")[0]
            assert all(sentence in note.replace("\\", "") for sentence in report.cautions)
            assert note.count("Open the report") == 1
            assert "no answer yet" not in note
            assert note.endswith("-->\n\nAsk *Ana* first.\n\nReally?\n\nSee the notebook.")


@pytest.mark.parametrize("loss", ["worst seeds", "last seed", "winner", "file", "purged"])
def test_a_study_that_lost_evidence_gives_no_answer_until_it_is_mended(loss, studied, digits):
    before, client = command("report", "--json").json, Workspace().client
    page = Path(before["report"]).read_bytes()
    best, second = open_report().ranking.settings[:2]
    runs = sorted(second.runs, key=lambda run: run.score)[:3]
    runs = {"winner": best.runs, "last seed": second.runs[-1:], "file": runs[:1]}.get(loss, runs)
    for run in runs:
        if loss == "file":
            Path(run.location, "evaluation.npz").unlink()
        else:
            client.delete_run(run.id)
    if loss == "purged":
        collect_garbage(studied)

    said = f"incomplete: {len(runs)} of the runs", "Study.run"
    for words in (
        "report",
        "report --test",
        "register",
        "register --smallest",
        "compare small small",
    ):
        assert command(*words.split()).refused(*said)
    listed, own = command("runs", "--json"), command("runs", "small", "--json")
    assert (listed.json[0]["state"], listed.json[0]["best"]) == ("incomplete", "")
    assert {row["verdict"] for row in own.json} == {"incomplete"}
    assert said[0] in listed.err and said[0] in own.err
    assert Path(before["report"]).read_bytes() == page
    assert SMALL_STUDY.run(digits, name="small", workers=1).findings == before["findings"]


def test_restored_runs_count_once(studied, digits):
    client, before = Workspace().client, command("runs", "small", "--json").json
    trial = next(run for run in children("small") if run.data.tags["phase"] == "tune")
    deleted = [before[0]["run_id"], trial.info.run_id, parents("small")[0].info.run_id]
    for run_id in deleted:
        client.delete_run(run_id)
    assert command("register", deleted[0]).refused("deleted")
    SMALL_STUDY.run(digits, name="small", workers=1)
    for run_id in deleted:
        client.restore_run(run_id)
    assert len(parents("small")) == 1
    figures = "hidden", "seeds", "mean_validation_accuracy", "verdict"
    assert [[row[x] for x in figures] for row in command("runs", "small", "--json").json] == [
        [row[x] for x in figures] for row in before
    ]
    count = len(children("small")) - 2  # progress leaves the twins out
    assert f"small: {count} of " in small_study("--name", "small", "--trials", 4).err


def test_a_renamed_study_is_not_trained_again(studied, digits, capsys):
    client, before = Workspace().client, finished("small")
    client.rename_experiment(client.get_experiment_by_name("small").experiment_id, "for the paper")
    assert SMALL_STUDY.run(digits, name="small", workers=1).ranking.study.name == "for the paper"
    assert "small is stored under the name for the paper" in capsys.readouterr().err
    assert (finished("for the paper"), mlflow_runs("small")) == (before, [])
    assert command("runs", "small").out == command("runs", "for the paper").out
    pages = {x.read_bytes() for x in studied.glob("mlruns/studies/*/report.html")}
    assert [b"for the paper" in page for page in pages] == [True]


def test_renamed_single_runs_are_still_found(workspace):
    train, client = ("train", "--data", "digits", "--epochs", 1, "--json"), Workspace().client
    first = command(*train).json["run_id"]
    client.rename_experiment(client.get_experiment_by_name("train").experiment_id, "mine")
    assert command("register", "--json").json["run_id"] == first
    command(*train)
    assert len(command("runs", "train", "--json").json) == len(mlflow_runs("mine")) == 2


@pytest.mark.parametrize("value", [None, "{oops", "[]"])
def test_no_tag_can_break_the_listing(value, studied):
    client = Workspace().client
    experiment, run = client.get_experiment_by_name("small"), children("small")[0]
    owners = [
        (experiment.experiment_id, experiment.tags, client.set_experiment_tag),
        (run.info.run_id, run.data.tags, client.set_tag),
    ]
    removers = client.delete_experiment_tag, client.delete_tag
    for (owner, tags, set_tag), remove in zip(owners, removers, strict=True):
        for key in (x for x in tags if not re.match(r"mlflow\.(?!digitlab)|version\.", x)):
            remove(owner, key) if value is None else set_tag(owner, key, value)
            assert [row["study"] for row in command("runs", "--json").json] == ["small"], key
            set_tag(owner, key, tags[key])


def test_a_study_without_its_files_or_its_design_is_listed_and_mended(studied, digits):
    client, before = Workspace().client, finished("small")
    shutil.rmtree(studied / "mlruns" / "artifacts" / "small")
    assert command("runs", "--json").json[0]["state"] == "incomplete"
    for key in "digitlab.design", "digitlab.key":
        client.delete_experiment_tag(client.get_experiment_by_name("small").experiment_id, key)
    assert "damaged" in command("runs", "--json").json[0]["state"]
    assert SMALL_STUDY.run(digits, name="small", workers=1).ranking.study.name == "small"
    assert before <= finished("small")


def test_a_deleted_experiment_breaks_nothing(studied, digits, capsys):
    train = "train", "--data", "digits", "--epochs", 2
    command(*train)
    command("register")
    client = Workspace().client
    for name in "small", "train":
        client.delete_experiment(client.get_experiment_by_name(name).experiment_id)
    assert command("report").refused("no study yet")
    assert command(*train).code == 0
    report = SMALL_STUDY.run(digits, name="small", trials=1, seeds=1, workers=1)
    assert report.ranking.study.name == "small-2"
    assert "small was deleted" in capsys.readouterr().err
    assert command("register", "--json").json["version"] == 2
