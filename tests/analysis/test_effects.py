"""Studies that vary several settings."""

import pytest

from digitlab import Config, Study


def test_a_setting_that_matters_is_told_from_one_that_does_not(workspace, digits):
    vary = {"hidden": [3, 40], "epochs": [1, 8], "compiled": [True, False]}
    report = Study("s", Config(batch_size=16), vary, seeds=2, tolerance=0).run(digits, workers=1)
    found, means = {x.title: x for x in report.effects}, report.table()
    by_size = means.groupby("hidden").mean_validation_accuracy.mean()
    assert report.findings[0].startswith("What matters most is hidden.")
    assert found["hidden"].points == pytest.approx(100 * (by_size["40"] - by_size["3"]))
    assert [found[x].is_clear for x in vary] == [True, True, False]
    assert sum(x.share for x in found.values()) == pytest.approx(1, abs=1e-3)
