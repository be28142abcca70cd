"""A study run by an edited copy of the package."""

import os
import shutil

import pytest

from tests.helpers import ROOT, python
from tests.stores import finished

SCRIPT = """
from digitlab import Config, Study
Study("s", Config(epochs=2, compiled=False), {"hidden": [1, 30]}).main()
"""


@pytest.mark.xdist_group("backends")
def test_a_changed_update_rule_is_never_pooled_and_a_harmless_edit_resumes(workspace):
    shutil.copytree(ROOT / "digitlab", workspace / "code" / "digitlab")
    rules = workspace / "code" / "digitlab" / "model" / "optimizers.py"
    (workspace / "s.py").write_text(SCRIPT)

    def study(seeds):
        flags = "--data", "digits", "--name", "s", "--workers", 1, "--json", "--seeds", seeds
        return python("s.py", *flags, env=os.environ | {"PYTHONPATH": "code"})

    def edit(old, new):
        text = rules.read_text("utf-8")
        assert old in text
        rules.write_text(text.replace(old, new), "utf-8")

    study(1)
    edit("- rate * gradient", "- gradient * rate  # the same")
    assert study(2).json["study"] == "s"
    before = finished("s")
    edit("gradient * rate", "gradient * rate * 0.97")
    assert "computes differently, so this study goes under s-2" in study(3).err
    assert finished("s") == before
