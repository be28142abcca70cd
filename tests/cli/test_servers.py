"""`digitlab ui` and `digitlab draw`, as real processes."""

import os
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import requests
from playwright.sync_api import expect

from tests.helpers import answers, background, command, until
from tests.stores import parents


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
        page.goto(f"{home}/#/experiments/1/runs/{parents('small')[0].info.run_id}/artifacts")
        page.get_by_text("report.html").first.wait_for()
        page.goto("about:blank")

        model = f"{home}/api/2.0/mlflow/registered-models"
        name = {"name": version["name"]}
        assert requests.get(f"{model}/get", name).status_code == 403
        assert requests.delete(f"{model}/delete", json=name).status_code == 403
        (owner := requests.Session()).get(address)
        assert owner.get(f"{model}/get", params=name).json()["registered_model"]["aliases"]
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

        for path in "/", "/models", "/?token=", "/?token=é", f"/?token={address[-5:]}":
            assert requests.get(home + path).status_code == 403
        tunnel = {"Host": "localhost:9000", "Origin": "http://localhost:9000"}
        cookie = {"Cookie": requests.get(address, headers=tunnel).headers["set-cookie"]}
        assert requests.get(f"{home}/models", headers=tunnel | cookie).ok
        other_page = {"Origin": "http://127.0.0.1:9001"}
        assert requests.post(f"{home}/read", headers=other_page | cookie).status_code == 403


@pytest.mark.parametrize("name", ["ui", "draw"])
def test_a_port_in_use_is_named(name, champion):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert command(name, "--no-browser", "--port", port).refused(f"port {port} is in use")
