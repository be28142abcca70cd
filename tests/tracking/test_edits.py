"""Whatever a user does in MLflow's UI, digitlab loses nothing and says nothing false."""

import shutil

import pytest

from digitlab.tracking.studies import OpenStudy
from digitlab.tracking.workspace import Workspace
from tests.helpers import SMALL_STUDY, command
from tests.stores import children, finished, mlflow_runs, parents

NOTE = "mlflow.note.content"


def notes():
    experiment = Workspace().client.get_experiment_by_name("small")
    return experiment.tags[NOTE], parents("small")[0].data.tags[NOTE]


def test_the_answer_is_replaced_and_a_users_note_stays(studied, digits, monkeypatch):
    client, [parent], before = Workspace().client, parents("small"), notes()[0]
    first, rest = before.split("\n\n", 1)
    edited = f"Ask *Ana* first.\n\n{first} Really?\n\n{rest}\nSee the notebook."
    client.set_tag(parent.info.run_id, NOTE, edited)
    client.set_experiment_tag(parent.info.experiment_id, NOTE, edited)
    seen, show = [], OpenStudy.show_progress
    monkeypatch.setattr(OpenStudy, "show_progress", lambda *x: (show(*x), seen.append(notes())))

    done = len(finished("small"))
    report = SMALL_STUDY.run(digits, name="small", seeds=5, workers=1)
    assert all(note.startswith(f"{done + 1} of ") for note in seen[0])
    for note in notes():
        assert note.startswith(report.findings[0])
        assert all(sentence in note.replace("\\", "") for sentence in report.cautions)
        assert first not in note
        assert "runs are done" not in note
        assert note.endswith("Ask *Ana* first.\n\nReally?\n\nSee the notebook.")


def test_restored_runs_count_once(studied, digits):
    client, before = Workspace().client, command("runs", "small", "--json").json
    trial = next(run for run in children("small") if run.data.tags["phase"] == "tune")
    deleted = [before[0]["run_id"], trial.info.run_id, parents("small")[0].info.run_id]
    for run_id in deleted:
        client.delete_run(run_id)
    assert command("runs", "small", "--json").json[0]["run_id"] != deleted[0]
    assert command("register", deleted[0]).refused("deleted")
    SMALL_STUDY.run(digits, name="small", workers=1)
    for run_id in deleted:
        client.restore_run(run_id)
    assert len(parents("small")) == 1
    figures = "hidden", "seeds", "mean_validation_accuracy", "verdict"
    assert [[row[x] for x in figures] for row in command("runs", "small", "--json").json] == [
        [row[x] for x in figures] for row in before
    ]


def test_a_renamed_study_is_not_trained_again(studied, digits, capsys):
    client, before = Workspace().client, finished("small")
    client.rename_experiment(client.get_experiment_by_name("small").experiment_id, "for the paper")
    assert SMALL_STUDY.run(digits, name="small", workers=1).ranking.study.name == "for the paper"
    assert "small is stored under the name for the paper" in capsys.readouterr().err
    assert (finished("for the paper"), mlflow_runs("small")) == (before, [])
    assert command("runs", "small").out == command("runs", "for the paper").out


def test_a_study_that_lost_a_size_is_unfinished(studied):
    for run in children("small"):
        if run.data.params["hidden"] == "40":
            Workspace().client.delete_run(run.info.run_id)
    assert command("runs", "--json").json[0]["state"] == "unfinished"
    assert command("register").refused("unfinished")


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
        for key in (x for x in tags if not x.startswith(("mlflow.", "version."))):
            remove(owner, key) if value is None else set_tag(owner, key, value)
            assert [row["study"] for row in command("runs", "--json").json] == ["small"], key
            set_tag(owner, key, tags[key])


def test_a_study_without_its_files_or_its_design_is_listed_and_mended(studied, digits):
    client, before = Workspace().client, finished("small")
    shutil.rmtree(studied / "mlruns" / "artifacts" / "small")
    assert command("runs", "--json").json[0]["state"] == "unfinished"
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
