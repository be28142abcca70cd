import pytest

from tests.helpers import ROOT


def test_the_tour_runs_in_a_jupyter_kernel(workspace):
    nbformat, nbclient = map(pytest.importorskip, ("nbformat", "nbclient"))
    notebook = nbformat.read(ROOT / "notebooks" / "tour.ipynb", as_version=4)
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": workspace}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    shown = [output.get("data", {}) for output in outputs]
    text = "".join(output.get("text", "") for output in outputs)
    assert any("<iframe" in x.get("text/html", "") and "Results" in x["text/html"] for x in shown)
    assert sum("image/png" in x for x in shown) == 2
    assert all(words in text for words in ("runs |█", "It is the champion", "matches exactly"))
