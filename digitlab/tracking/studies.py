"""A study as an MLflow experiment, with one parent run above its trials."""

import itertools
import json
import re
import time
import uuid
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path

import filelock
from mlflow.entities import Experiment, Metric

from digitlab.analysis.records import Outline, StoredStudy
from digitlab.errors import DigitlabError
from digitlab.tracking.remote import translate_store_errors
from digitlab.tracking.runs import discard_unfinished
from digitlab.tracking.workspace import Workspace, all_pages

# Tags of the experiment. They outlive the parent run, which a user may delete.
DESIGN = "digitlab.design"  # what was asked, as JSON
IDENTITY = "digitlab.identity"  # a fingerprint of all that makes trials comparable
KEY = "digitlab.key"  # tells this study from a namesake in another workspace
STARTED = "digitlab.started"
STATE = "digitlab.state"
BEHAVIOUR = "digitlab.behaviour"
FORMER_FINALISTS = "digitlab.former_finalists"
TEST_OPENED = "digitlab.test_opened"
HEARTBEAT = "digitlab.heartbeat"  # in a shared store, where a file lock can't reach
HEARTBEAT_SECONDS = 10


class OpenStudy:
    """A study that this process alone may add to."""

    def __init__(self, workspace: Workspace, experiment: Experiment, remark: str) -> None:
        self.workspace, self.remark = workspace, remark
        self.name, self.id = experiment.name, experiment.experiment_id
        self.key = experiment.tags[KEY]
        self.place = f"{zlib.crc32(f'{uuid.getnode()}{workspace.root}'.encode()):08x}"
        self.last_beat = 0.0
        place, _, beat = experiment.tags.get(HEARTBEAT, "").partition(" ")
        if beat and place != self.place and time.time() - float(beat) < 3 * HEARTBEAT_SECONDS:
            raise DigitlabError(f"study {self.name} is already running, in another workspace")
        self.beat()
        discard_unfinished(workspace, self.id)
        self.parent_id = _parent_id(workspace, self.id) or (
            workspace.client.create_run(self.id, None, {"role": "study"}, self.name).info.run_id
        )

    @translate_store_errors()
    def beat(self) -> None:
        if self.workspace.is_shared and time.time() - self.last_beat > HEARTBEAT_SECONDS:
            self.last_beat = time.time()
            self.tag(HEARTBEAT, f"{self.place} {self.last_beat}")

    def show_progress(self, done: int, total: int) -> None:
        """Called as each run is recorded."""

    def mark(self, finished: bool, former_finalists: set[str] | None = None) -> None:
        if former_finalists is not None:
            self.tag(FORMER_FINALISTS, " ".join(sorted(former_finalists)[:500]))
        self.tag(STATE, "finished" if finished else "unfinished")

    @translate_store_errors()
    def tag(self, key: str, value: str) -> None:
        self.workspace.client.set_experiment_tag(self.id, key, value)

    @translate_store_errors()
    def close(self, status: str) -> None:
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
    tags[BEHAVIOUR] = json.dumps(behaviour)
    with translate_store_errors(), workspace.lock("names"):
        experiment, remark = _claim(workspace, name, tags, computes_alike)
    with study_lock(workspace, experiment.name):
        with translate_store_errors():
            study = OpenStudy(workspace, experiment, remark)
        status = "FAILED"
        try:
            study.tag(STARTED, str(time.time()))
            study.tag(DESIGN, tags[DESIGN])
            if BEHAVIOUR not in experiment.tags:
                study.tag(BEHAVIOUR, tags[BEHAVIOUR])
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
def study_lock(workspace: Workspace, name: str) -> Iterator[None]:
    lock = workspace.lock(f"study-{name}", timeout=0)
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
    found = [x for x in all_pages(workspace.client.search_experiments) if DESIGN in x.tags]
    found.sort(key=lambda experiment: -float(experiment.tags.get(STARTED, 0)))
    return [_read(x) for x in found]


@translate_store_errors()
def note_test_opened(workspace: Workspace, study: StoredStudy) -> None:
    if not study.test_opened:
        workspace.client.set_experiment_tag(study.id, TEST_OPENED, time.strftime("%Y-%m-%d"))


def find_study(workspace: Workspace, name: str | None) -> StoredStudy:
    """A study by its name or its script's, or else the latest."""
    studies = list_studies(workspace)
    if not studies:
        raise DigitlabError(
            f"{workspace.root} has no study yet: run one, as in `python studies/hidden_size.py`"
        )
    if name is None:
        return studies[0]
    by_name = {study.name: study for study in studies}
    if study := by_name.get(name) or by_name.get(Path(name).stem.lower().replace("_", "-")):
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
    """Put a report's files and its answer on the parent run, unless that has been deleted."""
    if parent_id := _parent_id(workspace, study.id):
        client, now = workspace.client, int(1000 * time.time())
        workspace.files(client.get_run(parent_id).info.artifact_uri).log_artifacts(str(folder))
        markdown = re.sub(r"([\\`*_<\[\]])", r"\\\1", "\n\n".join(answer))
        client.set_tag(parent_id, "mlflow.note.content", markdown[:5000])
        client.log_batch(parent_id, [Metric(key, x, now, 0) for key, x in metrics.items()])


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
    names, obstacles = numbered(wanted), []
    while experiment := experiment_named(workspace, name := next(names)):
        if experiment.lifecycle_stage == "deleted":
            obstacles.append("was deleted")
        elif experiment.tags.get(IDENTITY) != tags[IDENTITY]:
            obstacles.append("has other data or settings")
        elif not computes_alike(_read(experiment)):
            obstacles.append("was trained by code that computes differently")
        else:
            break
    else:
        experiment = workspace.client.get_experiment(workspace.create_experiment(name, tags))
    return (
        experiment,
        f"{wanted} {obstacles[0]}, so this study goes under {name}." if obstacles else "",
    )


def _read(experiment: Experiment) -> StoredStudy:
    tags = experiment.tags
    return StoredStudy(
        experiment.name,
        experiment.experiment_id,
        tags[KEY],
        Outline(**json.loads(tags[DESIGN])),
        tags.get(STATE) == "finished",
        frozenset(tags.get(FORMER_FINALISTS, "").split()),
        json.loads(tags.get(BEHAVIOUR, "null")),
        tags.get(TEST_OPENED),
    )


def _parent_id(workspace: Workspace, experiment_id: str) -> str | None:
    found = workspace.client.search_runs([experiment_id], "tags.role = 'study'", max_results=1)
    return found[0].info.run_id if found else None
