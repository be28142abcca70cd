import warnings
from pathlib import Path

import numpy as np
import pytest

from digitlab import Config, Study, compare, load_network, open_report
from digitlab.report.canvas import new_figure, styled, wide_fonts
from digitlab.report.handout import as_latex, as_markdown
from tests.helpers import command, need


def test_export_writes_every_format_and_spares_other_files(studied):
    assert command("report", "small", "--export", "out").code == 0
    names = {path.name for path in Path("out").iterdir()}
    assert {f"accuracy.{x}" for x in ("svg", "pdf", "png")} <= names
    assert {f"leaderboard.{x}" for x in ("csv", "md", "tex")} <= names
    assert "Holm" in Path("out/method.md").read_text("utf-8")
    assert command("report", "--export", "out").code == 0
    Path("out/findings.md").write_text("edited")
    assert command("report", "--export", "out").refused("findings.md", "has been edited")
    assert Path("out/findings.md").read_text() == "edited"
    Path("mine").mkdir()
    Path("mine/findings.md").write_text("my own")
    assert command("report", "--export", "mine").refused("no earlier export")
    assert [path.read_text() for path in Path("mine").iterdir()] == ["my own"]


def test_the_test_set_is_opened_on_request_and_that_is_recorded(studied, digits):
    before = command("report", "--json").json
    assert before["test"] is None
    report = open_report("small", test=True)
    best, test = report.ranking.best, digits.test
    right = np.array([load_network(x.id).predict(test.pixels) == test.labels for x in best.runs])
    first = report.test.records()[0]
    assert first["high"] - first["low"] > 0.04  # 256 images say no more
    assert first["test_accuracy"] == pytest.approx(right.mean())
    assert first["class_accuracy"]["7"] == pytest.approx(right[:, test.labels == 7].mean())
    assert report.tables["test"][0][2:] == list("0123456789")
    after = command("report", "--json").json
    assert (after["best"], after["test"]) == (before["best"], report.test.records())
    assert "The test set was first opened" in Path(after["report"]).read_text("utf-8")


def test_users_text_stays_text_in_tables():
    table = ["a_b"], [["50% & \\input{x} | <i>"]]
    assert r"50\% \& \textbackslash{}input\{x\}" in as_latex(table)
    assert as_markdown(table).endswith("| 50% \\& \\\\input{x} \\| \\<i> |\n")


def test_chinese_names_are_drawn_with_an_installed_font():
    need(wide_fonts(), "a Chinese font")
    with styled(), warnings.catch_warnings(action="error"):
        (figure := new_figure()).text(0.5, 0.5, "手写数字")
        figure.draw_without_rendering()


def test_compare_pairs_studies_and_runs_and_refuses_other_images(studied, digits):
    Study("poor", Config(hidden=2, epochs=1), seeds=2).run(digits, name="poor", workers=1)
    found = compare("small", "poor")
    assert (found.verdict, found.covers_seeds) == ("A is clearly better", True)
    assert found.low < found.accuracy_a - found.accuracy_b < found.high
    runs = [
        command("train", "--data", "digits", "--epochs", 1, "--json", *more).json["run_id"]
        for more in ([], ["--transpose"])
    ]
    assert command("compare", runs[0], runs[0], "--json").json["verdict"] == "identical"
    assert command("compare", "small", runs[1]).refused("different images")
