"""From a stored run to a registered version: the one place where the test set is unsealed."""

from dataclasses import dataclass

from digitlab.analysis.records import Run
from digitlab.data.dataset import Dataset
from digitlab.errors import DigitlabError
from digitlab.model.metrics import evaluate
from digitlab.tracking import registry
from digitlab.tracking.origin import reload_data
from digitlab.tracking.runs import get_run, named_metrics, network_of
from digitlab.tracking.workspace import Workspace


@dataclass(frozen=True)
class Registration:
    version: registry.Version
    is_new: bool
    is_champion: bool
    reason: str  # why the alias moved or stayed
    test_accuracy: float | None


def register(
    workspace: Workspace,
    run: Run,
    tags: dict[str, str],
    force: bool = False,
    moved: Dataset | None = None,
) -> Registration:
    """Each step is skipped if already done, so a second call adds nothing."""
    name = run.origin.data
    with workspace.lock("registry"):
        versions = [x for x in registry.list_versions(workspace) if x.name == name]
        version = existing = next((x for x in versions if x.run_id == run.id), None)
        figures = _test(workspace, run, moved)
        if version is None:
            tags = {**tags, **_standing(run), "hidden": run.config.as_text()["hidden"]}
            if "test_accuracy" in figures:
                tags["test_accuracy"] = str(figures["test_accuracy"])
            version = registry.add_version(workspace, name, run, tags)
        champion = next((x for x in versions if x.is_champion), None)
        wins, reason = _contest(workspace, run, champion, force)
        if wins:
            registry.set_champion(workspace, version)
    return Registration(version, not existing, wins, reason, figures.get("test_accuracy"))


def _test(workspace: Workspace, run: Run, moved: Dataset | None) -> dict[str, float]:
    network = network_of(workspace, run)
    if run.test_accuracy is not None:
        return {"test_accuracy": run.test_accuracy}
    if not (test := reload_data(workspace, run.origin, moved).test):
        return {}
    figures = named_metrics("test", evaluate(network.scores(test.pixels), test.labels, run.config))
    registry.add_metrics(workspace, run, figures)
    return figures


def _standing(run: Run) -> dict[str, str]:
    """What a later challenger is compared with."""
    if run.validation_accuracy is None:
        return {}
    return {
        "validation_accuracy": str(run.validation_accuracy),
        "validation_fingerprint": run.origin.validation_fingerprint,
    }


def _contest(
    workspace: Workspace, run: Run, champion: registry.Version | None, force: bool
) -> tuple[bool, str]:
    if champion is None:
        return True, "it is the first"
    if champion.run_id == run.id:
        return True, "it already was"
    if force:
        return True, f"--force moved the alias from version {champion.number}"
    ours, theirs = _standing(run), champion.tags
    if "validation_accuracy" not in theirs and champion.run_id:  # registered by hand
        try:
            theirs = _standing(get_run(workspace, champion.run_id))
        except DigitlabError:
            theirs = {}
    if not ours or ours["validation_fingerprint"] != theirs.get("validation_fingerprint"):
        return False, f"it and version {champion.number} share no validation data"
    new, old = float(ours["validation_accuracy"]), float(theirs["validation_accuracy"])
    return new >= old, (
        f"it has {new:.2%} on the validation data, and version {champion.number} has {old:.2%}"
    )
