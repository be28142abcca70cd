import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from digitlab import Config, DigitClassifier, DigitlabError

X, Y = load_digits(return_X_y=True)


@pytest.mark.filterwarnings("ignore")
def test_it_passes_scikit_learns_checks():
    results = check_estimator(DigitClassifier())
    assert sum(x["status"] == "passed" for x in results) > 50


def test_it_has_every_setting_and_works_in_a_search_after_pca():
    assert DigitClassifier().get_params().keys() == {*Config.model_fields, "image_shape"}
    pipeline = make_pipeline(PCA(20), DigitClassifier())
    search = GridSearchCV(pipeline, {"digitclassifier__hidden": [1, (40, 40)]}, cv=3).fit(X, Y)
    assert search.best_params_ == {"digitclassifier__hidden": (40, 40)}
    assert search.best_score_ > 0.92


@pytest.mark.xdist_group("backends")
@pytest.mark.parametrize(
    "settings", [{"backend": "sklearn"}, {"backend": "keras"}, {"conv": 8}], ids=str
)
def test_any_backend_or_architecture_cross_validates(settings):
    assert cross_val_score(DigitClassifier(**settings), X, Y, cv=2).mean() > 0.88


def test_it_learns_from_every_row():
    rows, names = np.eye(12), list("abcdefghijkl")
    assert DigitClassifier(epochs=200).fit(rows, names).predict(rows).tolist() == names


def test_mistakes_are_explained():
    with pytest.raises(DigitlabError, match="did you mean 'hidden'"):
        DigitClassifier(hiden=3)
    with pytest.raises(DigitlabError, match="give image_shape"):
        DigitClassifier(conv=4).fit(X[:, :60], Y)
