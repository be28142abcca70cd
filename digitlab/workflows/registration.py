"""From a study or a run to a registered version, with its test accuracy."""

import functools
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from digitlab.analysis.records import Run
from digitlab.analysis.wording import warning_clause
from digitlab.data.dataset import Dataset
from digitlab.data.loading import load_data
from digitlab.errors import DigitlabError
from digitlab.model.config import Config
from digitlab.model.metrics import evaluate
from digitlab.model.scoring import METRICS, all_scores, says_chance
from digitlab.tracking import registry
from digitlab.tracking.entries import REFIT_OF, named_metrics
from digitlab.tracking.location import first_step
from digitlab.tracking.models import RUN_URI, network_of, source_run
from digitlab.tracking.origin import reload_data
from digitlab.tracking.registry import Version
from digitlab.tracking.runs import add_metrics
from digitlab.tracking.single import single_runs
from digitlab.tracking.studies import find_study, list_studies, load_ranking
from digitlab.tracking.workspace import Workspace
from digitlab.training.results import Epoch
from digitlab.workflows.naming import checked_name, model_name
from digitlab.workflows.promotion import challenge
from digitlab.workflows.refitting import refit_of

NOTHING = "nothing to register, since there is no study: {}"
OTHERS = "To register another model, give its run id: `digitlab runs {} --csv` lists them."
FIRST = "it is the first"
FEWEST_TO_WARN = 30  # test images; fewer may look like chance by chance


@dataclass(frozen=True)
class Registration:
    version: Version
    run: Run = field(repr=False)
    is_new: bool
    is_champion: bool
    reason: str  # why the alias moved or stayed
    test_accuracy: float | None
    remarks: list[str]

    @property
    def warning(self) -> str:
        return self.version.tags.get("test_warning") or self.run.warning

    def __str__(self) -> str:
        version, tags = self.version, self.version.tags
        source = ""
        if "setting" in tags and "study" in tags:
            source = f"{tags['setting']} of {tags['study']}, "
        if REFIT_OF in tags:
            source += "refit as "
        verb = "Registered" if self.is_new else "Already registered:"
        lines = [f"{verb} {version.name} version {version.number} ({source}run {self.run.id})."]
        if self.test_accuracy is not None:
            line = f"Test accuracy: {_stated(self.test_accuracy, self.run)}"
            if self.run.metric != "accuracy" and (score := tags.get(f"test_{self.run.metric}")):
                line += f"; {METRICS[self.run.metric].title}: {float(score):.2%}"
            lines.append(f"{line}, but {warning_clause(self.warning)}" if self.warning else line)
        if self.is_champion:
            lines.append(f"It is the champion, {version.alias_uri}: {self.reason}.")
        else:
            lines.append(f"It is not the champion: {self.reason}. --force moves the alias anyway.")
        return "\n".join(lines + self.remarks)

    def as_json(self) -> dict[str, Any]:
        return {
            "name": self.version.name,
            "version": self.version.number,
            "champion": self.is_champion,
            "test_accuracy": self.test_accuracy,
            "test_overlap": self.run.origin.test_overlap,
            "validation_accuracy": self.run.validation_accuracy,
            "metric": self.run.metric,
            "warning": self.warning,
            "run_id": self.run.id,
            "refit_of": self.version.tags.get(REFIT_OF),
            "reason": self.reason,
            "remarks": self.remarks,
        }


def register(
    source: str | None = None,
    *,
    smallest: bool = False,
    at_least: float | None = None,
    refit: bool = False,
    force: bool = False,
    name: str | None = None,
    data: Any = None,
    on_epoch: Callable[[Epoch], None] = lambda epoch: None,
) -> Registration:
    """Measure a model on the test images, register it, and make it champion if it is no worse.

    `source` is a study, a run id or a model's URI; by default the latest study. `at_least`
    takes its smallest model that is shown to reach that percentage. `refit` first trains the
    setting again, on the training and validation images together. `name` is the registered
    model's, by default that of the data. `data` says where the run's data is, if it has moved.
    A second call adds nothing.
    """
    if not (workspace := Workspace.if_any()):
        raise DigitlabError(NOTHING.format(first_step()))
    name = None if name is None else checked_name(name)
    chosen, tags = _choose(workspace, source, smallest, at_least)
    if chosen.unstored:
        which = chosen.setting.label([]) or f"run {chosen.id}"
        others = OTHERS.format(tags.get("study", "STUDY"))
        raise DigitlabError(f"{which} can't be registered: {chosen.unstored}. {others}")
    moved = None if data is None else load_data(data)
    dataset = functools.cache(lambda: reload_data(workspace, chosen, moved))
    run = refit_of(workspace, chosen, dataset, on_epoch) if refit else chosen
    tags |= _facts(run)

    with workspace.lock("registry"):
        versions = registry.list_versions(workspace)
        tags |= (test := _test(workspace, run, dataset))
        own = [x for x in versions if x.run_id == run.id]
        own.sort(key=lambda x: (x.name != name, not x.is_champion))
        remarks = []
        if is_new := not own or name not in (None, own[0].name):
            found = name or model_name(workspace, run, versions)
            own.insert(0, registry.add_version(workspace, found, run, tags))
            if not name and found != run.origin.data and all(x.name != found for x in versions):
                remarks.append(f"The name {run.origin.data} is taken by a model of other data.")
            elif not name and not found.startswith(run.origin.data):
                remarks.append(
                    f"Its data holds that of {found}. --name gives it a model of its own."
                )
        for version in own:
            registry.add_tags(workspace, version, tags)
        registry.link_model(workspace, run, own)
        for other in versions:
            if other.is_champion and other.run_id != run.id:
                remarks += _complete(workspace, other)

        version = own[0]
        champion = next((x for x in versions if x.is_champion and x.name == version.name), None)
        if champion and champion.run_id == run.id:
            wins, reason = True, "it already was"
        elif force:
            wins = True
            reason = (
                f"--force moved the alias from version {champion.number}" if champion else FIRST
            )
        elif says_chance(run.warning) or says_chance(version.tags.get("test_warning", "")):
            wins, reason = False, "it is at chance"
        elif champion:
            wins, reason = challenge(workspace, run, champion, dataset)
        else:
            wins, reason = True, FIRST
        if wins:
            registry.set_champion(workspace, version)
    accuracy = float(test["test_accuracy"]) if test else None
    return Registration(version, run, is_new, wins, reason, accuracy, remarks)


def _choose(
    workspace: Workspace, source: str | None, smallest: bool, at_least: float | None
) -> tuple[Run, dict[str, str]]:
    if source and (RUN_URI.fullmatch(source) or source.startswith("models:/")):
        if smallest or at_least is not None:
            raise DigitlabError("--smallest chooses within a study: give its name, not a run")
        return source_run(workspace, source), {}
    if source is None and not list_studies(workspace):
        if trained := [run for run in single_runs(workspace) if run.model_id]:
            return trained[-1], {}
        raise DigitlabError(NOTHING.format(first_step()))
    study = find_study(workspace, source)
    ranking = load_ranking(workspace, study)
    setting = ranking.smallest if smallest else ranking.best
    if at_least is not None:
        setting = ranking.smallest_reaching(at_least)
    return setting.best_run, {
        "study": study.name,
        "setting": setting.label,
        "mean_validation_accuracy": str(setting.accuracy.mean),
        f"mean_validation_{setting.metric}": str(setting.score.mean),
        "seeds": str(setting.accuracy.count),
    }


def _facts(run: Run) -> dict[str, str]:
    facts = {"hidden": run.setting.text("hidden"), "data_fingerprint": run.origin.fingerprint}
    facts |= {"metric": run.metric, REFIT_OF: run.refit_of or ""}
    if run.validation_accuracy is not None:
        facts["validation_accuracy"] = str(run.validation_accuracy)
    return {name: text for name, text in facts.items() if text}


def _test(workspace: Workspace, run: Run, data: Callable[[], Dataset]) -> dict[str, str]:
    """Measure the test scores, unless the run has them already. Return them as a version's tags."""
    network, scores, tags = network_of(workspace, run), run.test_scores, {}
    if not scores and (test := data().with_classes(network.classes).test):
        config = run.config if isinstance(run.config, Config) else None
        metrics = evaluate(network.scores(test.pixels), test.labels, config)
        add_metrics(workspace, run, named_metrics("test", metrics))
        scores = all_scores(metrics.counts)
        if metrics.counts.warning and len(test) >= FEWEST_TO_WARN:
            tags["test_warning"] = metrics.counts.warning
    return tags | {f"test_{name}": str(value) for name, value in scores.items()}


def _complete(workspace: Workspace, champion: Version) -> list[str]:
    """Give a champion that was registered by hand what ours have, and say so."""
    if "test_accuracy" not in champion.tags and (run := registry.run_behind(workspace, champion)):
        registry.add_tags(workspace, champion, _facts(run))
        with suppress(DigitlabError):  # its data may be gone
            if test := _test(workspace, run, lambda: reload_data(workspace, run)):
                registry.add_tags(workspace, champion, test)
                accuracy = _stated(float(test["test_accuracy"]), run)
                return [f"{champion.uri}, registered by hand, has test accuracy {accuracy}"]
    return []


def _stated(accuracy: float, run: Run) -> str:
    count = run.origin.test_overlap
    if count:
        return f"{accuracy:.2%} ({count:,} test images are also training images)"
    return f"{accuracy:.2%}"
