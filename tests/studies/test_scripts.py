from pathlib import Path

import pytest

from tests.helpers import ROOT, script

# A phrase that only an answer to the script's own question would hold.
ANSWERS = {
    "ablation": "Compared with whole recipe: ",
    "baselines": "With random forest the mean is",
    "architecture": "With no convolution,",
    "training_size": "from 100, ",
    "backends": "s with keras",
    "best_model": "Each tuning trial",
    "depth": "depth 3",
    "epochs": "accuracy peaks at epoch",
    "hidden_size": "The rule sqrt(in+out)+a gives",
    "learning_rate": "the best rate is",
}


@pytest.mark.parametrize("path", sorted(ROOT.glob("studies/*.py")), ids=lambda path: path.stem)
def test_a_study_answers_its_question(path, workspace):
    fewer = "--trials", 3 if path.stem == "best_model" else 1, "--seeds", 1, "--workers", 1
    result = script(path, "--data", "digits", "--json", *fewer).json
    assert result["best"]["validation_accuracy"] > 0.8
    assert ANSWERS[path.stem] in Path(result["report"]).read_text("utf-8")
    assert "example:" in script(path, "--help").out
