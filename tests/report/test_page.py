from pathlib import Path

import numpy as np
import pytest

from digitlab import Config, Study
from digitlab.tracking.workspace import Workspace
from tests.helpers import command
from tests.stores import mlflow_runs


def test_the_page_is_rebuilt_from_stored_runs_and_logged(studied):
    path = studied / "mlruns" / "studies" / "small" / "report.html"
    before = path.read_text("utf-8")
    path.unlink()
    assert Path(command("report", "--json").json["report"]).read_text("utf-8") == before
    [parent] = [run for run in mlflow_runs("small") if run.data.tags.get("role") == "study"]
    logged = {file.path for file in Workspace().client.list_artifacts(parent.info.run_id)}
    assert {"report.html", "leaderboard.csv", "accuracy.png", "mistakes.png"} <= logged


@pytest.mark.parametrize("width", [360, 1200])
def test_the_page_stands_alone_and_fits(width, studied, page):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(address := (studied / "mlruns/studies/small/report.html").as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [address]
    assert page.inner_text("h1") == "Is <b>this</b> small?"
    assert "The rule log2(in) gives 6 nodes" in page.inner_text(".answer")
    assert page.evaluate("[...document.images].filter(x => x.naturalWidth).length") == 8
    assert page.evaluate("document.documentElement.scrollWidth") == width
    table, frame = (page.locator(x).bounding_box()["width"] for x in ("table", ".scroll"))
    verdict = page.locator("tbody tr:last-child td").nth(2)
    assert "worse" in verdict.inner_text()
    assert verdict.evaluate("cell => cell.getBoundingClientRect().right") <= width
    assert table <= frame or width < 800  # only a narrow screen has to scroll it


def test_names_that_users_chose_stay_text(workspace, digits):
    def rule(inputs, outputs):
        return 9

    rule.__name__ = name = "=<script>$\\x{$ ../'数"
    labels = np.array([name, "b"])[digits.train.labels % 2]
    study = Study(name, Config(epochs=1), {"hidden": [rule, 3, 30]}, seeds=1)
    report = study.run((digits.train.pixels, labels), name=name, workers=1)
    assert report.path.parent.parent == workspace / "mlruns" / "studies"
    assert "<script>" not in report.path.read_text("utf-8")
    assert f"\n'{name}," in command("runs", "--csv").out
    assert f",'{name}," in command("runs", name, "--csv").out
