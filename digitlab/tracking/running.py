"""A study while it runs: its claim to a name, its lock, and its progress as the UI shows it."""

import json
import sys
import time
import uuid
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path

import filelock
from mlflow.entities import Experiment

from digitlab.analysis.records import Evidence, Outline, StoredStudy
from digitlab.errors import DigitlabError, command_line, without_passwords
from digitlab.legacy import studies as legacy
from digitlab.tracking import artifacts, studies
from digitlab.tracking.descriptions import LONGEST, describe, plain
from digitlab.tracking.remote import translate_store_errors
from digitlab.tracking.runs import discard_unfinished
from digitlab.tracking.studies import DESIGN, IDENTITY, KEY, SCORING, STATE, parent_of, read_study
from digitlab.tracking.views import save_ranked_view
from digitlab.tracking.workspace import NAME, Workspace

HEARTBEAT = "digitlab.heartbeat"  # in a shared store, where a file lock can't reach
HEARTBEAT_SECONDS = 10
PROGRESS_SECONDS = 5


class OpenStudy:
    """A study that this process alone may add to."""

    def __init__(self, workspace: Workspace, experiment: Experiment, remark: str) -> None:
        self.workspace, self.remark = workspace, remark
        self.name, self.id = experiment.name, experiment.experiment_id
        self.key = experiment.tags.get(KEY, self.id)
        self.is_cross_fitted = SCORING in experiment.tags
        self.before = read_study(experiment, experiment.tags)  # as this start found it
        self.last_beat = self.last_shown = 0.0
        if _beats_elsewhere(workspace, experiment):
            raise DigitlabError(f"study {self.name} is already running, in another workspace")
        self.beat()
        discard_unfinished(workspace, self.id)
        artifacts.check_writable(workspace, self.id)
        parent = parent_of(workspace, self.id) or (
            workspace.client.create_run(self.id, None, {"role": "study"}, self.name).info
        )
        if parent.lifecycle_stage == "deleted":  # a new one would have a twin once it is restored
            workspace.client.restore_run(parent.run_id)
        self.parent_id = parent.run_id

    def beat(self) -> None:
        if self.workspace.is_shared and time.time() - self.last_beat > HEARTBEAT_SECONDS:
            self.last_beat = time.time()
            self.tag(HEARTBEAT, f"{_place(self.workspace)} {self.last_beat}")

    def show_progress(self, done: int, total: int) -> None:
        """Say in the UI how far the study is, every few seconds."""
        self.beat()
        if time.time() - self.last_shown > PROGRESS_SECONDS:
            self.last_shown = time.time()
            sentence = (
                f"{done} of {total} runs were done at {time.strftime('%H:%M:%S on %Y-%m-%d')}, "
                "and there is no answer yet. Reload this page for news: if that time stays the "
                "same, the study has stopped."
            )
            describe(self.workspace, self.id, self.parent_id, [sentence])

    def mark_unfinished(self) -> None:
        self.tag(STATE, "unfinished")

    def mark_finished(self, evidence: Evidence, timed_out: bool) -> None:
        text = json.dumps(evidence, separators=(",", ":"))
        starts = range(0, len(text), LONGEST)
        for number, start in enumerate(starts):
            self.tag(f"{studies.EVIDENCE}.{number}", text[start : start + LONGEST])
        self.tag(studies.EVIDENCE, str(len(starts)))
        self.tag(studies.TIMED_OUT, str(timed_out))
        self.tag(STATE, "finished")

    @translate_store_errors()
    def tag(self, key: str, value: str) -> None:
        self.workspace.client.set_experiment_tag(self.id, key, value)

    @translate_store_errors()
    def close(self, status: str) -> None:
        _end(self.workspace, self.workspace.client.get_experiment(self.id), self.parent_id, status)
        if self.workspace.is_shared:
            self.tag(HEARTBEAT, "")


@contextmanager
def open_study(
    workspace: Workspace,
    name: str,
    identity: str,
    outline: Outline,
    behaviour: list[list[float]],
    computes_alike: Callable[[StoredStudy], bool],
) -> Iterator[OpenStudy]:
    """Create or resume a study under its lock, and leave its parent run ended."""
    tags = {IDENTITY: identity, DESIGN: json.dumps(asdict(outline))}
    for_good = {studies.BEHAVIOUR: json.dumps(behaviour), NAME: name}
    at_birth = {KEY: uuid.uuid4().hex[:8], SCORING: "cross-fitted"}
    with translate_store_errors(), workspace.lock("names"):
        experiment, remark = _claim(workspace, name, tags | for_good | at_birth, computes_alike)
    tags |= {key: value for key, value in for_good.items() if key not in experiment.tags}
    tags |= {studies.STARTED: str(time.time()), studies.COMMAND: _command(workspace)}
    with study_lock(workspace, experiment.name, experiment.experiment_id):
        with translate_store_errors():
            # It may have ended, or gone on, while this process waited for the lock.
            experiment = workspace.client.get_experiment(experiment.experiment_id)
            study = OpenStudy(workspace, experiment, remark)
        status = "FAILED"
        try:
            for key, value in tags.items():
                if experiment.tags.get(key, "") != value:
                    study.tag(key, value)
            with translate_store_errors():
                workspace.client.update_run(study.parent_id, "RUNNING")
                save_ranked_view(workspace, study.id, outline, study.is_cross_fitted, False)
            yield study
            status = "FINISHED"
        except KeyboardInterrupt:
            status = "KILLED"
            raise
        finally:
            with suppress(DigitlabError):  # the next command puts it right
                study.close(status)


@contextmanager
def study_lock(
    workspace: Workspace, name: str, experiment_id: str, patience: float = 2
) -> Iterator[None]:
    """The patience outlasts a command that only looks whether the study is running."""
    lock = workspace.lock(f"study-{experiment_id}", timeout=patience)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise DigitlabError(f"study {name} is already running: wait for it, or stop it") from None
    try:
        yield
    finally:
        lock.release()


@translate_store_errors()
def note_stopped(workspace: Workspace) -> None:
    """End the parent runs that a kill left running, and say in the UI how to go on."""
    client = workspace.client
    if not workspace.is_writable or not (found := [x.id for x in studies.list_studies(workspace)]):
        return
    for parent in client.search_runs(
        found, "tags.role = 'study' and attributes.status = 'RUNNING'"
    ):
        experiment_id, run_id = parent.info.experiment_id, parent.info.run_id
        with suppress(DigitlabError), study_lock(workspace, "", experiment_id, patience=0):
            experiment = client.get_experiment(experiment_id)
            # A study in the server's own workspace holds a lock that its other users can't see.
            is_in_sight = not workspace.is_shared or experiment.tags.get(HEARTBEAT)
            is_running = client.get_run(run_id).info.status == "RUNNING"
            if is_running and is_in_sight and not _beats_elsewhere(workspace, experiment):
                _end(workspace, experiment, run_id, "KILLED")


def _end(workspace: Workspace, experiment: Experiment, parent_id: str, status: str) -> None:
    study = read_study(experiment, experiment.tags)
    if study and status != "FINISHED" and not study.finished:
        sentence = f"The study has stopped, and has no answer yet. To resume it, {study.remedy}."
        describe(workspace, study.id, parent_id, [plain(sentence)])
    elif study and study.finished:
        save_ranked_view(workspace, study.id, study.outline, study.is_cross_fitted, True)
    workspace.client.set_terminated(parent_id, status)


def _claim(
    workspace: Workspace,
    wanted: str,
    tags: dict[str, str],
    computes_alike: Callable[[StoredStudy], bool],
) -> tuple[Experiment, str]:
    """The study of this design, or a new one under the first free name, with why it moved."""

    def obstacle(experiment: Experiment) -> str:
        if experiment.lifecycle_stage == "deleted":
            return "was deleted"
        if not legacy.has_identity(experiment.tags.get(IDENTITY), tags[IDENTITY]):
            return "has other data or settings"
        stored = read_study(experiment, experiment.tags | {DESIGN: tags[DESIGN]})
        is_alike = stored and computes_alike(stored)
        return "" if is_alike else "was trained by code that computes differently"

    client, names, remark = workspace.client, studies.numbered(wanted), ""
    while experiment := client.get_experiment_by_name(name := next(names)):
        if not (why := obstacle(experiment)):
            return experiment, remark and f"{remark} {name}."
        remark = remark or f"{wanted} {why}, so this study goes under"
    query = f"tags.`{IDENTITY}` LIKE '{tags[IDENTITY][:16]}%'"
    for twin in client.search_experiments(filter_string=query):
        if studies.first_name(workspace, twin) == wanted and not obstacle(twin):
            return twin, f"{wanted} is stored under the name {twin.name}."
    created = client.get_experiment(workspace.create_experiment(name, tags))
    return created, remark and f"{remark} {name}."


def _command(workspace: Workspace) -> str:
    """What was typed to start this script. Nothing for a notebook or another program."""
    main = sys.modules["__main__"]
    if main.__spec__ or not sys.argv[0].endswith(".py"):
        return ""
    command = f"`{command_line('python', *map(without_passwords, sys.argv))}`"
    return (command if Path.cwd() == workspace.root else f"{command} in {Path.cwd()}")[:LONGEST]


def _place(workspace: Workspace) -> str:
    return f"{zlib.crc32(f'{uuid.getnode()}{workspace.root}'.encode()):08x}"


def _beats_elsewhere(workspace: Workspace, experiment: Experiment) -> bool:
    place, _, beat = experiment.tags.get(HEARTBEAT, "").partition(" ")
    with suppress(ValueError):
        return place != _place(workspace) and time.time() - float(beat) < 3 * HEARTBEAT_SECONDS
    return False
