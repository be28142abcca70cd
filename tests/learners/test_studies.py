"""Studies of named models."""

import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from optuna.distributions import FloatDistribution
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from digitlab import Config, DigitlabError, KerasModel, Study, Tuned, load_network, register, rerun
from tests.helpers import HAS_KERAS, command, python
from tests.learners.models import KINDS, MIXED, Centroids, batch_norm

MIXED = {name: x for name, x in MIXED.items() if HAS_KERAS or not isinstance(x, KerasModel)}
STUDY = Study("mixed", models=MIXED, baseline="dense", trials=2, seeds=2, tolerance=0)
PLAIN_MLFLOW = """
import sys
sys.modules["digitlab"] = None
import mlflow, mlflow.keras, mlflow.sklearn, numpy as np
x, (svm, keras) = np.load("x.npy"), sys.argv[1:]
found = [mlflow.pyfunc.load_model(uri).predict(x) for uri in (svm, keras)]
found += [mlflow.sklearn.load_model(svm).predict(x)]
found += [mlflow.keras.load_model(keras).predict_on_batch(x).argmax(axis=1)]
print([each.tolist() for each in found])
"""


@pytest.fixture
def report(empty_folder, originals, digits):
    originals("mixed", lambda: STUDY.run(digits, name="mixed", workers=1), empty_folder)
    return STUDY.run(digits, name="mixed", workers=1)


def run_of(report, name):
    return report.runs().query("model == @name and phase == 'repeat'").run_id.iloc[0]


def test_all_kinds_are_ranked_beside_the_baseline(report):
    runs, table = report.runs(), report.table().set_index("model")
    repeats = Counter(runs.query("phase == 'repeat'").model)
    assert {name for name, count in repeats.items() if count == 1} == {"3-nn", "svm", "own"}
    assert repeats.keys() == MIXED.keys()
    assert list(runs.query("phase == 'tune'").model) == ["svm"] * 2
    assert report.findings[0].startswith("Compared with dense: ")
    assert (table.verdict["dense"], table.verdict["own"]) == ("baseline", "clearly worse")
    assert table.size_bytes["dense"] == 4 * (65 * 30 + 31 * 10) < table.size_bytes["3-nn"]
    assert (table.predict_ms > 0).all()
    assert "gaps" in report.figures


@pytest.mark.keras
def test_a_winner_of_any_kind_is_served_by_plain_mlflow(report, digits, empty_folder):
    uris = [register(run_of(report, x), force=True).version.uri for x in ("svm", "batch norm")]
    np.save("x.npy", pixels := digits.test.pixels)
    expected = [load_network(uri).predict(pixels).tolist() for uri in uris]
    assert json.loads(python("-c", PLAIN_MLFLOW, *uris).out) == expected * 2
    assert np.mean(expected == digits.test.labels) > 0.85
    assert [x["label"] for x in command("predict", "x.npy", "--json").json] == expected[1]
    assert not [x for x in empty_folder.rglob("*") if x.suffix in (".pkl", ".pickle", ".joblib")]


def test_a_model_that_cant_be_stored_is_still_tested(report, digits):
    assert command("register", run_of(report, "own")).refused("own can't be registered", "pickle")
    tested = STUDY.run(digits, name="mixed", workers=1, test=True).test.records()
    train, test = digits.train_only, digits.test
    by_hand = Centroids().fit(train.pixels, train.labels).score(test.pixels, test.labels)
    assert {x["setting"].split()[0]: x for x in tested}["own"]["test_accuracy"] == by_hand
    assert len(tested) == len(MIXED)


def test_the_smallest_model_that_reaches_a_figure_is_registered(report):
    table = report.table().set_index("model")
    assert table.size_bytes["dense"] < table.size_bytes["svm"] < table.size_bytes["3-nn"]
    assert table.mean_validation_accuracy["own"] < 0.93 < table.mean_validation_accuracy["dense"]
    assert register(smallest=True, at_least=88).run.role.model == "dense"
    assert register(smallest=True, at_least=95).run.role.model == "svm"
    assert command("register", "--smallest", "--at-least", 99.9).refused("99.9")


@pytest.mark.parametrize("name", ["forest", "batch norm"])
def test_other_models_can_be_rerun_and_refit(name, report):
    assert rerun(run_of(report, name)).verdict == "matches exactly"
    assert register(run_of(report, name), refit=True).test_accuracy > 0.85


def test_a_faulty_model_fails_alone(workspace, digits):
    models = {x: Centroids(x) for x in ("raise", "crash", "memory")} | {"3-nn": KINDS["3-nn"]}
    report = Study("faults", models=models, baseline="raise").run(digits, workers=1)
    assert list(report.table().verdict) == ["best", "failed", "failed", "failed"]
    said = " ".join(report.cautions)
    for cause in "no luck today", "worker died", "allocate", "The baseline did not train":
        assert cause in said


def test_a_notebooks_model_is_cross_validated_and_a_change_starts_anew(workspace, digits):
    def study(neighbours):
        text = f"""class Mine(Base):
            def __init__(self): super().__init__({neighbours})"""
        exec(text, names := {"__name__": "__main__", "Base": KNeighborsClassifier})
        return Study("cells", models={"mine": names["Mine"]()}, folds=3).run(digits, workers=1)

    first, again, changed = study(1), study(1), study(9)
    assert sorted(first.runs().fold) == [0, 1, 2]
    assert set(again.runs().run_id) == set(first.runs().run_id)
    assert changed.ranking.study.name == f"{first.ranking.study.name}-2"


def test_an_estimators_parameters_can_be_varied(workspace, digits):
    study = Study("k", KNeighborsClassifier(), {"n_neighbors": [1, 300]})
    assert list(study.run(digits, workers=1).table().n_neighbors) == [1, 300]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (SVC, r"make one, as in SVC\(\)"),
        ("svm", "can't be a str: give a Config"),
        (batch_norm, r"KerasModel\(build\)"),
        (LinearRegression(), "regressor"),
        (Tuned(KINDS["svm"], C=FloatDistribution(1, 2)), "did you mean 'svc__C'"),
        (Tuned(SVC(), C=[1, 2]), "give an Optuna distribution"),
        (KerasModel(batch_norm, hidden=3), "make it a keyword of your `build`"),
        (KerasModel(batch_norm, widht=3), "did you mean 'width'"),
        (KerasModel(lambda: None), r"build\(image_shape, classes\)"),
    ],
)
def test_a_wrong_model_is_refused_with_its_remedy(model, message, digits, empty_folder):
    with pytest.raises(DigitlabError, match=message):
        Study("s", models={"m": model}).run(digits)
    assert not list(empty_folder.iterdir())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"models": [SVC()]}, "a dictionary by name"),
        ({"baseline": "Dense"}, "choose from dense, 3-nn"),
        ({"models": {" ": SVC()}}, "can't be named"),
        ({"base": Config(hidden=3)}, "name it in models"),
    ],
)
def test_a_wrong_declaration_is_refused(change, message, digits, empty_folder):
    with pytest.raises(DigitlabError, match=message):
        replace(STUDY, **change).run(digits)
