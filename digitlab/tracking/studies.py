"""A study as an MLflow experiment, with one parent run above its trials."""

import itertools
import json
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from mlflow.entities import Experiment, Metric, RunInfo, ViewType

from digitlab.analysis.ranking import Ranking
from digitlab.analysis.records import Evidence, Outline, Run, StoredStudy
from digitlab.data.atomic import atomic_write
from digitlab.errors import DigitlabError
from digitlab.legacy import studies as legacy
from digitlab.tracking import artifacts
from digitlab.tracking.descriptions import describe, plain
from digitlab.tracking.location import first_step
from digitlab.tracking.remote import translate_store_errors
from digitlab.tracking.runs import StoredDetails, find_runs
from digitlab.tracking.workspace import NAME, Workspace, all_pages

# Tags of the experiment. They outlive the parent run, which a user may delete.
DESIGN = "digitlab.design"  # what was asked, as JSON
IDENTITY = "digitlab.identity"  # a fingerprint of all that makes trials comparable
KEY = "digitlab.key"  # tells this study from a namesake in another workspace
SCORING = "digitlab.scoring"  # set when a study is made, so that it keeps its rule for good
STARTED = "digitlab.started"
COMMAND = "digitlab.command"  # what started it last
STATE = "digitlab.state"
BEHAVIOUR = "digitlab.behaviour"
TIMED_OUT = "digitlab.timed_out"
TEST_OPENED = "digitlab.test_opened"
EVIDENCE = "mlflow.digitlab.evidence"  # JSON, in this many numbered parts, since a tag is short
REPORTED_AS = "mlflow.digitlab.reported_as"  # the names that its report has been written under
REPORT = "report.html"


@translate_store_errors()
def list_studies(workspace: Workspace) -> list[StoredStudy]:
    """The latest started comes first."""
    found = all_pages(workspace.client.search_experiments)
    found.sort(key=lambda x: -_parsed(x.tags, STARTED, float, 0))
    return [study for x in found if (study := read_study(x, x.tags))]


@translate_store_errors()
def find_study(workspace: Workspace, name: str | None) -> StoredStudy:
    """A study by its name, its script's or the one that it had; or else the latest."""
    studies = list_studies(workspace)
    if not studies:
        raise DigitlabError(f"{workspace.root} has no study yet: {first_step()}")
    if name is None:
        return studies[0]
    by_name = {study.name: study for study in studies}
    wanted = name, Path(name).stem.lower().replace("_", "-")
    if study := by_name.get(wanted[0]) or by_name.get(wanted[1]):
        return study
    for study in studies:
        if first_name(workspace, workspace.client.get_experiment(study.id)) in wanted:
            return study
    raise DigitlabError(f"there is no study {name!r}: choose from {', '.join(by_name)}")


@translate_store_errors()
def load_ranking(
    workspace: Workspace,
    study: StoredStudy,
    details: StoredDetails | None = None,
    runs: list[Run] | None = None,
) -> Ranking:
    if study.finished and study.evidence is None:
        tags = workspace.client.get_experiment(study.id).tags
        every_run = [x for x in find_runs(workspace, study.id, deleted_too=True) if x.role]
        study = replace(study, evidence=legacy.evidence_of(study.outline, tags, every_run))
    runs = find_runs(workspace, study.id) if runs is None else runs
    return Ranking(study, runs, details or StoredDetails(workspace))


@translate_store_errors()
def note_test_opened(workspace: Workspace, study: StoredStudy) -> str:
    """The date on which that first happened."""
    date = study.test_opened or time.strftime("%Y-%m-%d")
    if not study.test_opened:
        workspace.client.set_experiment_tag(study.id, TEST_OPENED, date)
    return date


@translate_store_errors()
def publish(
    workspace: Workspace,
    study: StoredStudy,
    files: dict[str, bytes],
    answer: list[str],
    metrics: dict[str, float],
) -> Path:
    """Store a report: its page in the workspace, and its answer and files for the UI."""
    client, parent = workspace.client, parent_of(workspace, study.id)
    paths = _report_paths(workspace, study)
    for path in paths:
        with atomic_write(path) as file:
            file.write(files[REPORT])
    paragraphs = list(map(plain, answer))
    if parent and parent.lifecycle_stage == "active":
        upload = partial(client.log_artifacts, parent.run_id)
        with artifacts.writing(workspace, parent.artifact_uri, upload) as folder:
            for name, content in files.items():
                with atomic_write(folder / name) as file:
                    file.write(content)
        now = int(1000 * time.time())
        client.log_batch(parent.run_id, [Metric(*x, now, 0) for x in metrics.items()])
        link = f"#/experiments/{study.id}/runs/{parent.run_id}/artifacts/{REPORT}"
        paragraphs[0] = f"[Open the report.]({link}) {paragraphs[0]}"
    describe(workspace, study.id, parent.run_id if parent else None, paragraphs)
    return paths[0]


def read_study(experiment: Experiment, tags: dict[str, str]) -> StoredStudy | None:
    """None for an experiment that is no study. A user may have edited or removed any tag."""
    if not (outline := _parsed(tags, DESIGN, lambda text: Outline(**json.loads(text)), None)):
        return None
    return StoredStudy(
        experiment.name,
        experiment.experiment_id,
        tags.get(KEY, experiment.experiment_id),
        outline,
        finished=tags.get(STATE) == "finished",
        evidence=_parsed(tags, EVIDENCE, partial(_evidence, tags), None),
        behaviour=_parsed(tags, BEHAVIOUR, json.loads, None),
        timed_out=tags.get(TIMED_OUT) == "True",
        test_opened=tags.get(TEST_OPENED),
        is_cross_fitted=SCORING in tags,
        command=tags.get(COMMAND, ""),
    )


def numbered(name: str) -> Iterator[str]:
    return itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))


def first_name(workspace: Workspace, experiment: Experiment) -> str | None:
    """The name that was asked for, which a user may have changed in the UI since."""
    if NAME in experiment.tags:
        return experiment.tags[NAME]
    parent = parent_of(workspace, experiment.experiment_id)
    return parent.run_name if parent else Path(experiment.artifact_location).name


def parent_of(workspace: Workspace, experiment_id: str) -> RunInfo | None:
    """The first that is not deleted, or else the first."""
    found = workspace.client.search_runs([experiment_id], "tags.role = 'study'", ViewType.ALL)
    infos = (run.info for run in found)
    return min(infos, key=lambda x: (x.lifecycle_stage == "deleted", x.start_time), default=None)


def _report_paths(workspace: Workspace, study: StoredStudy) -> list[Path]:
    """Under its name, and under each earlier one that no other study has taken."""
    client = workspace.client
    experiment = client.get_experiment(study.id)
    known = _parsed(experiment.tags, REPORTED_AS, json.loads, [first_name(workspace, experiment)])
    former = [x for x in known if x != study.name and not client.get_experiment_by_name(str(x))]
    if (names := [study.name, *former[:9]]) != known or REPORTED_AS not in experiment.tags:
        client.set_experiment_tag(study.id, REPORTED_AS, json.dumps(names, ensure_ascii=False))
    return [workspace.study_folder(str(name)) / REPORT for name in names]


def _evidence(tags: dict[str, str], parts: str) -> Evidence:
    found = json.loads("".join(tags[f"{EVIDENCE}.{i}"] for i in range(int(parts))))
    return {key: list(map(int, seeds)) for key, seeds in dict(found).items()}


def _parsed(tags: dict[str, str], key: str, parse: Callable[[str], Any], default: Any) -> Any:
    try:
        return parse(tags[key])
    except (KeyError, ValueError, TypeError):
        return default
