import io
import subprocess
import sys

import numpy as np
import pytest
import requests
from playwright.sync_api import expect

from digitlab.tracking.workspace import Workspace
from tests.helpers import background, command
from tests.prediction.handwriting import STROKES, write

DROP = """bytes => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([new Uint8Array(bytes)], "p.png"));
    document.dispatchEvent(new DragEvent("drop", { dataTransfer }));
}"""
INK = "pad.getContext('2d').getImageData(0, 0, 400, 400).data.filter(x => x).length"


@pytest.fixture
def pad(champion, page):
    """The pad's page, in a workspace whose latest model reads 8x8 images."""
    command("register", command("train", "--data", "digits", "--json").json["run_id"])
    program = sys.executable, "-m", "digitlab", "draw", "--no-browser", "--port", 0
    with background(*program, stdout=subprocess.PIPE) as server:
        expect.set_options(timeout=30_000)
        page.goto(server.stdout.readline().split()[-1])
        expect(page.locator("#note")).to_have_text("Blank")
        yield page


def drop(page, digits):
    write(digits, (300 * len(digits) + 100, 600)).save(file := io.BytesIO(), "PNG")
    page.evaluate(DROP, list(file.getvalue()))


def test_drawing(pad):
    box, answer = pad.locator("#pad").bounding_box(), pad.locator("#answer")
    corner = np.array([box["x"], box["y"]], float)
    first, *others = np.array(STROKES[7][0]) * (500, 330) + corner + (5, 10)  # from edge to edge
    pad.mouse.move(*first)
    pad.mouse.down()
    for point in others:
        pad.mouse.move(*point, steps=5)
    expect(answer).to_have_text("7")  # before the pen is lifted
    pad.mouse.up()
    expect(pad.locator("#scores progress")).to_have_count(10)
    expect(pad.locator("#advice")).to_contain_text("handwriting.toml")

    session = pad.context.new_cdp_session(pad)

    def touch(kind, *places):
        points = [
            {"id": i, "x": corner[0] + x, "y": corner[1] + y} for i, (x, y) in enumerate(places)
        ]
        session.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})

    pad.click("#clear")
    touch("Start", palm := (300, 300))
    for kind, y in ("Start", 60), ("Move", 160), ("Move", 260):
        touch(kind, palm, (6, y))
    touch("End")
    expect(answer).to_have_text("1")
    assert pad.evaluate(INK.replace("0, 0, 400", "30, 0, 370")) == 0
    pad.click("#clear")
    touch("Start", (100, 100))
    touch("End")
    pad.wait_for_function(f"{INK} > 50")


def test_pictures_and_their_answers_stay_together(pad):
    answer, note, held = pad.locator("#answer"), pad.locator("#note"), []
    drop(pad, "42")
    expect(answer).to_have_text("42")
    answer.get_by_text("4").click()
    assert pad.locator("#scores progress").nth(4).evaluate("x => x.value") > 0.5
    drop(pad, "20" * 8)
    expect(answer.locator("button")).to_have_count(16)
    assert len({x.bounding_box()["y"] for x in answer.locator("div").first.locator("*").all()}) == 1

    pad.route("**/read?*drawn=false", lambda route: held.append(route))
    drop(pad, "7")
    assert (answer.inner_text(), note.inner_text()) == ("", "Reading…")
    pad.click("#clear")
    expect(pad.locator("#scores progress")).to_have_count(10)  # without waiting for the photo
    assert (answer.inner_text(), note.inner_text(), pad.evaluate(INK)) == ("", "Blank", 0)
    pad.unroute_all(behavior="ignoreErrors")

    pad.evaluate(DROP, [1, 2, 3])
    expect(note).to_contain_text("no picture")
    session, data = pad.context.new_cdp_session(pad), {"items": [], "dragOperationsMask": 1}
    for kind in "dragEnter", "dragOver", "drop":
        event = {
            "type": kind,
            "x": 300,
            "y": 300,
            "data": data | {"files": [str(Workspace().root)]},
        }
        session.send("Input.dispatchDragEvent", event)
    expect(note).to_contain_text("is a folder")


def test_choosing_a_model(pad):
    asked, seen = [], pad.locator("#seen")
    pad.on("request", lambda request: asked.append(request.url))
    expect(pad.locator("#model")).to_have_value("models:/mnist/1")
    pad.select_option("#model", "models:/digits/1")
    pad.reload()
    expect(pad.locator("#note")).to_have_text("Blank")
    drop(pad, "4")
    expect(seen).to_have_attribute("width", "8")

    client = Workspace().client
    client.delete_registered_model("digits")
    client.create_registered_model("digits")
    client.create_model_version("digits", client.get_model_version_download_uri("mnist", "1"))
    drop(pad, "4")
    expect(seen).to_have_attribute("width", "28")

    pad.route("**/models", lambda route: route.fulfill(status=500))
    pad.reload()
    expect(pad.locator("#note")).to_contain_text("can't be listed")
    address = pad.url.split("?")[0]
    assert all(url.startswith((address, "data:")) for url in asked)
    assert not requests.get(address, headers={"Host": "elsewhere.invalid"}).ok
