from pathlib import Path

import numpy as np
import pytest

from digitlab import Config, Study, open_report
from digitlab.tracking.workspace import Workspace
from tests.helpers import SMALL_STUDY, command
from tests.stores import mlflow_runs

A4 = 680  # CSS pixels between margins of 15 mm
RIGHTMOST = """Math.max(...[...document.querySelectorAll("td, th")].map(
    cell => Math.floor(cell.getBoundingClientRect().left) + cell.scrollWidth))"""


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
    assert "worse" in page.locator("tbody tr:last-child td").nth(2).inner_text()
    assert table <= frame
    assert page.evaluate(RIGHTMOST) <= width


def test_every_column_survives_printing(workspace, digits, page):
    labels = np.char.add("a long class name ", (np.arange(len(digits.train)) % 25).astype(str))
    vary = {"activation": ["leaky_relu"], "loss": ["binary_cross_entropy"], "hidden": [3, "9x9"]}
    Study("s", Config(epochs=1), vary, seeds=2).run((digits.train.pixels, labels), workers=1)
    page.emulate_media(media="print")
    page.set_viewport_size({"width": A4, "height": 1000})
    page.goto((report := open_report(test=True)).path.as_uri())
    assert page.evaluate(RIGHTMOST) <= A4
    shown = set(page.locator("th:visible").all_inner_texts())
    assert shown >= {*labels, *report.tables["leaderboard"][0]}


def test_the_recommended_model_is_the_one_shown_throughout(studied, digits, page):
    report = SMALL_STUDY.run(digits, name="small", tolerance=10, workers=1)
    assert (report.ranking.best.label, report.ranking.smallest.label) == ("hidden=80", "hidden=40")
    page.goto(report.path.as_uri())
    assert page.inner_text(".answer strong").startswith("40 hidden nodes are enough")
    assert page.inner_text(".recommended td") == "40"
    assert "The recommended model: 40 hidden nodes" in page.locator("h2").all_inner_texts()
    assert page.inner_text("code") == report.ranking.smallest.best_run.id
    legend = [x.get_text() for x in report.figures["curves"].legends[0].get_texts()]
    assert legend[0] == "40 hidden nodes (recommended)"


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
