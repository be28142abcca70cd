"""`digitlab ui` and `digitlab draw`, as real processes."""

import os
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest
import requests

from digitlab import load_network
from digitlab.tracking import database
from tests.helpers import answers, background, command, free_port, small_study, until
from tests.stores import parents

expect = pytest.importorskip("playwright.sync_api").expect


@contextmanager
def serving(name, *flags, **options):
    program = sys.executable, "-m", "digitlab", name, "--port", 0, *flags
    with background(*program, stdout=subprocess.PIPE, **options) as server:
        address = server.stdout.readline().split()[-1]
        yield server, address, f"http://{urlsplit(address).netloc}"


def test_the_ui_shows_the_answer_to_its_owner_alone_and_ends_with_a_kill(studied, page):
    best = command("report", "--json").json
    version = command("register", "--json").json
    with serving("ui", "--no-browser") as (server, address, home):
        page.set_default_timeout(60_000)
        page.goto(address)
        page.get_by_text(best["findings"][0]).wait_for()
        page.get_by_role("columnheader", name="validation_accuracy").first.wait_for()
        expect(page.get_by_role("row").filter(has_text="seed").first).to_be_visible()
        expect(page.get_by_placeholder("Ask a question")).to_have_count(0)
        page.goto(f"{address.partition('#')[0]}#/experiments")
        page.get_by_role("link", name="small").first.click()
        page.wait_for_url("**viewStateShareKey=ranked**")
        link = page.get_by_role("link", name="Open the report").get_attribute("href")
        assert link.endswith(f"{parents('small')[0].info.run_id}/artifacts/report.html")
        page.goto(
            f"{address.partition('#')[0]}#/experiments/1/runs/{parents('small')[0].info.run_id}/artifacts"
        )
        page.get_by_text("report.html").first.wait_for()
        assert page.context.cookies() == []
        page.goto("about:blank")

        model = f"{home}/api/2.0/mlflow/registered-models"
        name = {"name": version["name"]}
        assert requests.get(f"{model}/get", name).status_code == 403
        assert requests.delete(f"{model}/delete", json=name).status_code == 403
        owner = {"Authorization": f"Bearer {urlsplit(address).path.strip('/')}"}
        assert requests.get(f"{model}/get", name, headers=owner).json()["registered_model"][
            "aliases"
        ]
        listening = {x.laddr.ip for x in server.net_connections() if x.status == "LISTEN"}
        assert listening == {"127.0.0.1"}
        server.kill()
        server.wait()
        assert not answers(urlsplit(home).port)


@pytest.mark.skipif(os.name != "posix", reason="its browser is a shell script")
def test_the_pad_lets_in_only_the_holder_of_its_token(champion):
    (browser := champion / "browser").write_text('#!/bin/sh\necho "$1" > new; mv new opened')
    browser.chmod(0o755)
    with serving("draw", env=os.environ | {"BROWSER": str(browser)}) as (_, address, home):
        until(Path("opened").exists)
        private = Path(urlsplit(Path("opened").read_text().strip()).path)
        assert address in private.read_text()
        assert private.parent.stat().st_mode & 0o077 == 0

        for path in "/", "/models", "//models", "/é/", f"/{address[-5:]}":
            assert requests.get(home + path, headers={"Origin": "http://["}).status_code == 403
        tunnel = {"Host": "localhost:9000", "Origin": "http://["}
        answer = requests.get(f"{address}models", headers=tunnel)
        assert (answer.ok, answer.headers["referrer-policy"]) == (True, "no-referrer")
        assert "set-cookie" not in answer.headers
        assert requests.get(address.rstrip("/")).url == address


@pytest.mark.parametrize("server", ["ui", "mlflow"])
def test_tracking_through_a_server_from_another_folder(server, studied, tmp_path, monkeypatch):
    train = "train", "--data", "digits", "--register", "--json", "--epochs"
    command(*train, 1)
    answer = command("report", "--json").json["findings"]
    with ExitStack() as stack, monkeypatch.context() as patch:
        if server == "ui":
            address = stack.enter_context(serving("ui", "--no-browser"))[1].partition("/#")[0]
        else:
            slim = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
            flags = "--workers", 1, "--port", (port := free_port()), "--host", "127.0.0.1"
            stack.enter_context(
                background(sys.executable, "-m", "mlflow", "server", *flags, env=slim)
            )
            until(lambda: answers(port))
            address = f"http://127.0.0.1:{port}"
        (elsewhere := tmp_path / "elsewhere").mkdir()
        patch.chdir(elsewhere)
        patch.delenv("DIGITLAB_WORKSPACE")
        patch.setenv("MLFLOW_TRACKING_URI", address)
        done = command(*train, 20).json
        assert done["registered"]["champion"]
        assert command("report", "small", "--json").json["findings"] == answer
        new = small_study("--name", "new", "--trials", 1, "--seeds", 1, "--json").json
        assert not list(elsewhere.iterdir())
        patch.setattr(database, "default_tag", lambda *_: None)  # as from another machine
        for words in ["report", "small"], [*train, 1]:
            assert command(*words).refused("can't be reached from here")
    assert np.array_equal(load_network().weights[0], load_network(done["run_id"]).weights[0])
    assert command("register", "new", "--json").json["run_id"] == new["best"]["run_id"]
    assert not list(elsewhere.rglob("*.npz"))


@pytest.mark.parametrize("name", ["ui", "draw"])
def test_a_port_in_use_is_named(name, champion):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert command(name, "--no-browser", "--port", port).refused(f"port {port} is in use")
