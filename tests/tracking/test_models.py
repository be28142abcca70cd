import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from digitlab.tracking.loading import load_network, run_of
from digitlab.tracking.workspace import Workspace
from tests.helpers import ROOT, answers, background, command, free_port, need, python, until

PLAIN_MLFLOW = """
import sys
for name in "digitlab", "tensorflow", "keras", "numba", "sklearn", "scipy":
    sys.modules[name] = None
import mlflow, numpy as np, pandas as pd
model, x = mlflow.pyfunc.load_model("models:/mnist@champion"), np.load("x.npy")
forms = x, x.astype(float), x.reshape(-1, 28, 28), x.tolist(), pd.DataFrame(x)
print([model.predict(form).tolist() for form in forms])
"""


def test_the_champion_loads_with_plain_mlflow(champion, mnist):
    np.save("x.npy", pixels := mnist.test.pixels[:300])
    expected = load_network().predict(pixels).tolist()
    assert json.loads(python("-c", PLAIN_MLFLOW).out) == [expected] * 5
    files = {
        path.suffix or path.name for path in champion.glob("mlruns/**/m-*/**/*") if path.is_file()
    }
    assert files - {".pyc", "registered_model_meta"} == {"MLmodel", ".npz", ".py", ".yaml", ".txt"}


def test_serving_works_as_the_docs_show(champion, mnist):
    port, manual = free_port(), (ROOT / "docs" / "prediction.md").read_text("utf-8")
    manual = manual.replace("5001", str(port))
    serve = shlex.split(re.search(r"^mlflow models serve .*", manual, re.M)[0])
    prepare, curl = re.search(r"^(python -c .*)\n(curl .*)", manual, re.M).groups()
    search_path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    shell = {"env": os.environ | {"PATH": search_path}}
    serve[0] = need(shutil.which("mlflow", path=search_path), "the mlflow command")
    need(shutil.which("curl"), "curl")

    def post(body):
        Path("digit.json").write_text(json.dumps(body))
        return json.loads(subprocess.check_output(shlex.split(curl), **shell))

    with background(*serve, **shell):
        subprocess.run(prepare, shell=True, check=True, **shell)
        until(lambda: answers(port))
        assert post(json.loads(Path("digit.json").read_text())) == {"predictions": [7]}
        rows = mnist.test.pixels[:50] + 0.0
        found = post({"inputs": rows.tolist(), "params": {"scores": True}})["predictions"]
        np.testing.assert_allclose(found["scores"], load_network().scores(rows), atol=1e-5)
        assert "(N, 784)" in post({"inputs": [[1, 2, 3]]})["message"]


def test_every_kind_of_uri_finds_the_model(champion, monkeypatch):
    import mlflow

    [run] = command("runs", "train", "--json").json
    workspace = Workspace()
    model = workspace.client.get_logged_model(
        workspace.client.get_run(run["run_id"]).data.tags["model_id"]
    )
    monkeypatch.setenv("MLFLOW_TRACKING_URI", workspace.uri)
    mlflow.register_model(model.model_uri, "by hand")  # as the UI does
    folder = next(champion.glob("mlruns/**/MLmodel")).parent
    uris = "models:/by hand/1", "models:/mnist/latest", f"runs:/{run['run_id']}/model", str(folder)
    for uri in *uris, model.model_uri, run["run_id"]:
        assert np.array_equal(load_network(uri).weights[0], load_network().weights[0])
        assert run_of(uri).id == run["run_id"]


def test_the_champion_a_file_and_a_folder_load_without_mlflow(champion):
    weights = next(champion.glob("mlruns/**/network.npz"))
    code = """import sys; sys.modules["mlflow"] = None
from digitlab.tracking.loading import load_network
print([len(load_network(x).classes) for x in sys.argv[1:]])"""
    assert python("-c", code, "", weights, weights.parent).out == "[10, 10, 10]\n"
    np.savez("other.npz", x=[1])
    Path("cut.npz").write_bytes(weights.read_bytes()[:1000])
    for name in "other.npz", "cut.npz":
        assert command("predict", "x.png", "--model", name).refused(name, "model")


@pytest.mark.parametrize("uri", ["models:/mnist/9", "models:/other@champion", "nowhere", "."])
def test_a_wrong_uri_is_explained(uri, champion):
    assert command("predict", "x.png", "--model", uri).refused("model")
