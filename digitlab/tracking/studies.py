"""A study as an MLflow experiment, with one parent run above its trials."""

import itertools
import json
import time
import uuid
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import filelock
from mlflow.entities import Experiment, Metric, RunInfo, ViewType

from digitlab.analysis.records import Outline, StoredStudy
from digitlab.errors import DigitlabError
from digitlab.tracking.descriptions import describe
from digitlab.tracking.remote import translate_store_errors
from digitlab.tracking.runs import discard_unfinished
from digitlab.tracking.workspace import Workspace, all_pages

# Tags of the experiment. They outlive the parent run, which a user may delete.
DESIGN = "digitlab.design"  # what was asked, as JSON
IDENTITY = "digitlab.identity"  # a fingerprint of all that makes trials comparable
KEY = "digitlab.key"  # tells this study from a namesake in another workspace
NAME = "digitlab.name"  # the one that was asked for, which a user may change in the UI
STARTED = "digitlab.started"
STATE = "digitlab.state"
BEHAVIOUR = "digitlab.behaviour"
FORMER_FINALISTS = "digitlab.former_finalists"
TIMED_OUT = "digitlab.timed_out"
TEST_OPENED = "digitlab.test_opened"
SCORING = "digitlab.scoring"  # set when a study is made, so that it keeps its rule for good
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
        self.before = _read(experiment, experiment.tags)  # as this start found it
        self.place = f"{zlib.crc32(f'{uuid.getnode()}{workspace.root}'.encode()):08x}"
        self.last_beat = self.last_shown = 0.0
        self.progress = 0, 0
        place, _, beat = experiment.tags.get(HEARTBEAT, "").partition(" ")
        if beat and place != self.place and time.time() - float(beat) < 3 * HEARTBEAT_SECONDS:
            raise DigitlabError(f"study {self.name} is already running, in another workspace")
        self.beat()
        discard_unfinished(workspace, self.id)
        workspace.check_writable(experiment.artifact_location)
        parent = _parent(workspace, self.id) or (
            workspace.client.create_run(self.id, None, {"role": "study"}, self.name).info
        )
        if parent.lifecycle_stage == "deleted":  # a new one would have a twin once it is restored
            workspace.client.restore_run(parent.run_id)
        self.parent_id = parent.run_id

    @translate_store_errors()
    def beat(self) -> None:
        if self.workspace.is_shared and time.time() - self.last_beat > HEARTBEAT_SECONDS:
            self.last_beat = time.time()
            self.tag(HEARTBEAT, f"{self.place} {self.last_beat}")

    def show_progress(self, done: int, total: int) -> None:
        """Say in the UI how far the study is, every few seconds."""
        self.progress = done, total
        if time.time() - self.last_shown > PROGRESS_SECONDS:
            self.last_shown = time.time()
            self._describe_progress()

    def _describe_progress(self) -> None:
        sentence = "{} of {} runs are done. There is no answer yet.".format(*self.progress)
        describe(self.workspace, self.id, self.parent_id, [sentence])

    def mark_unfinished(self) -> None:
        self.tag(STATE, "unfinished")

    def mark_finished(self, former_finalists: set[str], timed_out: bool) -> None:
        self.tag(FORMER_FINALISTS, " ".join(sorted(former_finalists)[:500]))
        self.tag(TIMED_OUT, str(timed_out))
        self.tag(STATE, "finished")

    @translate_store_errors()
    def tag(self, key: str, value: str) -> None:
        self.workspace.client.set_experiment_tag(self.id, key, value)

    @translate_store_errors()
    def close(self, status: str) -> None:
        if status != "FINISHED" and self.last_shown:
            self._describe_progress()
        self.workspace.client.set_terminated(self.parent_id, status)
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
    tags = {IDENTITY: identity, KEY: uuid.uuid4().hex[:8], DESIGN: json.dumps(asdict(outline))}
    tags |= {BEHAVIOUR: json.dumps(behaviour), NAME: name, SCORING: "cross-fitted"}
    with translate_store_errors(), workspace.lock("names"):
        experiment, remark = _claim(workspace, name, tags, computes_alike)
    with study_lock(workspace, experiment.name, experiment.experiment_id):
        with translate_store_errors():
            study = OpenStudy(workspace, experiment, remark)
        status = "FAILED"
        try:
            study.tag(STARTED, str(time.time()))
            study.tag(DESIGN, tags[DESIGN])
            study.tag(IDENTITY, identity)
            for key in tags.keys() - experiment.tags.keys() - {KEY, SCORING}:
                study.tag(key, tags[key])
            with translate_store_errors():
                workspace.client.update_run(study.parent_id, "RUNNING")
            yield study
            status = "FINISHED"
        except KeyboardInterrupt:
            status = "KILLED"
            raise
        finally:
            with suppress(DigitlabError):  # the next start puts it right
                study.close(status)


@contextmanager
def study_lock(workspace: Workspace, name: str, experiment_id: str) -> Iterator[None]:
    lock = workspace.lock(f"study-{experiment_id}", timeout=0)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise DigitlabError(f"study {name} is already running: wait for it, or stop it") from None
    try:
        yield
    finally:
        lock.release()


@translate_store_errors()
def list_studies(workspace: Workspace) -> list[StoredStudy]:
    """The latest started comes first."""
    found = all_pages(workspace.client.search_experiments)
    found.sort(key=lambda x: -_parsed(x.tags, STARTED, float, 0))
    return [study for x in found if (study := _read(x, x.tags))]


@translate_store_errors()
def note_test_opened(workspace: Workspace, study: StoredStudy) -> None:
    if not study.test_opened:
        workspace.client.set_experiment_tag(study.id, TEST_OPENED, time.strftime("%Y-%m-%d"))


@translate_store_errors()
def find_study(workspace: Workspace, name: str | None) -> StoredStudy:
    """A study by its name, its script's or the one that it had; or else the latest."""
    studies = list_studies(workspace)
    if not studies:
        raise DigitlabError(
            f"{workspace.root} has no study yet: run one, as in `python studies/hidden_size.py`"
        )
    if name is None:
        return studies[0]
    by_name = {study.name: study for study in studies}
    wanted = name, Path(name).stem.lower().replace("_", "-")
    if study := by_name.get(wanted[0]) or by_name.get(wanted[1]):
        return study
    for study in studies:
        if _first_name(workspace, workspace.client.get_experiment(study.id)) in wanted:
            return study
    raise DigitlabError(f"there is no study {name!r}: choose from {', '.join(by_name)}")


@translate_store_errors()
def publish(
    workspace: Workspace,
    study: StoredStudy,
    folder: Path,
    answer: list[str],
    metrics: dict[str, float],
) -> None:
    """Show a report's answer in the UI, with its files on the parent run unless that is deleted."""
    parent = _parent(workspace, study.id)
    describe(workspace, study.id, parent.run_id if parent else None, answer)
    if parent and parent.lifecycle_stage == "active":
        workspace.files(parent.artifact_uri).log_artifacts(str(folder))
        now = int(1000 * time.time())
        workspace.client.log_batch(parent.run_id, [Metric(*x, now, 0) for x in metrics.items()])


def numbered(name: str) -> Iterator[str]:
    return itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))


def experiment_named(workspace: Workspace, name: str) -> Experiment | None:
    return workspace.client.get_experiment_by_name(name)


def _claim(
    workspace: Workspace,
    wanted: str,
    tags: dict[str, str],
    computes_alike: Callable[[StoredStudy], bool],
) -> tuple[Experiment, str]:
    """The study of this design, or a new one under the first free name, with why it moved."""

    first_part = tags[IDENTITY].partition(":")[0]  # format 2 knew no more of it

    def obstacle(experiment: Experiment) -> str:
        if experiment.lifecycle_stage == "deleted":
            return "was deleted"
        if experiment.tags.get(IDENTITY) not in (tags[IDENTITY], first_part):
            return "has other data or settings"
        stored = _read(experiment, experiment.tags | {DESIGN: tags[DESIGN]})
        is_alike = stored and computes_alike(stored)
        return "" if is_alike else "was trained by code that computes differently"

    client, names, remark = workspace.client, numbered(wanted), ""
    while experiment := experiment_named(workspace, name := next(names)):
        if not (why := obstacle(experiment)):
            return experiment, remark and f"{remark} {name}."
        remark = remark or f"{wanted} {why}, so this study goes under"
    for twin in client.search_experiments(filter_string=f"tags.`{IDENTITY}` LIKE '{first_part}%'"):
        if _first_name(workspace, twin) == wanted and not obstacle(twin):
            return twin, f"{wanted} is stored under the name {twin.name}."
    created = client.get_experiment(workspace.create_experiment(name, tags))
    return created, remark and f"{remark} {name}."


def _first_name(workspace: Workspace, experiment: Experiment) -> str | None:
    """In format 1, only the parent run remembers it."""
    if NAME in experiment.tags:
        return experiment.tags[NAME]
    return parent.run_name if (parent := _parent(workspace, experiment.experiment_id)) else None


def _read(experiment: Experiment, tags: dict[str, str]) -> StoredStudy | None:
    """None for an experiment that is no study. A user may have edited or removed any tag."""
    if not (outline := _parsed(tags, DESIGN, lambda text: Outline(**json.loads(text)), None)):
        return None
    return StoredStudy(
        experiment.name,
        experiment.experiment_id,
        tags.get(KEY, experiment.experiment_id),
        outline,
        tags.get(STATE) == "finished",
        frozenset(tags.get(FORMER_FINALISTS, "").split()),
        _parsed(tags, BEHAVIOUR, json.loads, None),
        tags.get(TIMED_OUT) == "True",
        tags.get(TEST_OPENED),
        SCORING in tags,
    )


def _parsed(tags: dict[str, str], key: str, parse: Callable[[str], Any], default: Any) -> Any:
    try:
        return parse(tags[key])
    except (KeyError, ValueError, TypeError):
        return default


def _parent(workspace: Workspace, experiment_id: str) -> RunInfo | None:
    """The first that is not deleted, or else the first."""
    found = workspace.client.search_runs([experiment_id], "tags.role = 'study'", ViewType.ALL)
    infos = (run.info for run in found)
    return min(infos, key=lambda x: (x.lifecycle_stage == "deleted", x.start_time), default=None)
