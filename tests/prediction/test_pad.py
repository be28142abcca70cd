import io
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import requests
from pillow_heif import register_heif_opener

from digitlab.tracking.workspace import Workspace
from tests.helpers import background, command, free_port
from tests.prediction.handwriting import STROKES, typed, write

expect = pytest.importorskip("playwright.sync_api").expect

DROP = """files => {
    const dataTransfer = new DataTransfer();
    for (const bytes of files) dataTransfer.items.add(new File([new Uint8Array(bytes)], "p.png"));
    document.dispatchEvent(new DragEvent("drop", { dataTransfer }));
}"""
SHADES = "new Set(pad.getContext('2d').getImageData(0, 0, 400, 400).data).size"
INK = "pad.getContext('2d').getImageData(0, 0, 400, 400).data.filter(x => x).length"


@contextmanager
def served(port=0):
    program = sys.executable, "-m", "digitlab", "draw", "--no-browser", "--port", port
    with background(*program, stdout=subprocess.PIPE) as server:
        expect.set_options(timeout=30_000)
        yield server.stdout.readline().split()[-1]


@pytest.fixture
def pad(empty_folder, page):
    """The pad's page, where there is no workspace."""
    with served() as address:
        page.goto(address)
        expect(page.locator("#note")).to_have_text("Blank")
        yield page


def picture_of(digits, kind="PNG", **options):
    write(digits, (300 * len(digits) + 100, 600), **options).save(file := io.BytesIO(), kind)
    return list(file.getvalue())


def drop(page, digits):
    page.evaluate(DROP, [picture_of(digits)])


def toucher(page):
    session, box = page.context.new_cdp_session(page), page.locator("#pad").bounding_box()

    def touch(kind, *places, radius=1):
        points = [
            {"id": i, "x": box["x"] + x, "y": box["y"] + y, "radiusX": radius, "radiusY": radius}
            for i, (x, y) in enumerate(places)
        ]
        session.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})

    return touch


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

    touch = toucher(pad)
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

    pad.evaluate(DROP, [[1, 2, 3]])
    expect(note).to_contain_text("no picture")
    session, data = pad.context.new_cdp_session(pad), {"items": [], "dragOperationsMask": 1}
    for kind in "dragEnter", "dragOver", "drop":
        event = {
            "type": kind,
            "x": 300,
            "y": 300,
            "data": data | {"files": [str(Path.cwd())]},
        }
        session.send("Input.dispatchDragEvent", event)
    expect(note).to_contain_text("is a folder")


def test_a_small_phone_shows_the_whole_answer_without_scrolling(pad):
    pad.set_viewport_size({"width": 360, "height": 560})
    pad.evaluate(DROP, [picture_of("27415027", pitch=270)])
    expect(answer := pad.locator("#answer")).to_have_text("27415027")
    expect(answer.locator("button").last).to_be_in_viewport(ratio=1)
    expect(pad.locator("#pad")).to_be_in_viewport(ratio=1)

    touch = toucher(pad)
    pad.click("#clear")
    touch("Start", (100, 100), radius=40)
    touch("End")
    expect(pad.locator("#note")).to_contain_text("palm")
    for kind, y in ("Start", 60), ("Move", 160), ("Move", 260):
        touch(kind, (150, y), radius=40)
    touch("End")
    expect(answer).to_have_text("1")


def test_dropped_pictures_are_shown_and_stay(pad):
    answer, note = pad.locator("#answer"), pad.locator("#note")
    register_heif_opener()
    clear = picture_of("42", ink="white", paper=(0, 0, 0, 0))
    for content in picture_of("42", "HEIF"), clear:
        pad.evaluate(DROP, [content, picture_of("7")])
        expect(answer).to_have_text("42")
        expect(note).to_contain_text("only the first")
        pad.wait_for_function(f"{SHADES} > 5")
    pad.locator("#pad").click(position={"x": 110, "y": 130})
    expect(answer.get_by_text("4")).to_have_attribute("aria-pressed", "true")
    assert pad.evaluate(SHADES) > 5


def test_every_unsure_digit_is_marked(pad):
    typed(["555kg 20"]).save(file := io.BytesIO(), "PNG")
    pad.evaluate(DROP, [list(file.getvalue())])
    expect(pad.locator("#note")).to_contain_text("Unsure of 1 of the 5")
    expect(pad.locator("#answer .unsure")).to_have_text("5")


def test_a_restart_is_explained(empty_folder, page):
    with served(port := free_port()) as address:
        page.goto(address)
        expect(page.locator("#note")).to_have_text("Blank")
    with served(port):
        drop(page, "7")
        expect(page.locator("#note")).to_contain_text("was restarted")


def test_choosing_a_model(champion, page):
    command("register", command("train", "--data", "digits", "--json").json["run_id"])
    with served() as address:
        page.goto(address)
        choose_a_model(page)


def choose_a_model(pad):
    asked, seen = [], pad.locator("#seen")
    pad.on("request", lambda request: asked.append(request.url))
    expect(pad.locator("#model")).to_have_value("reader")
    pad.select_option("#model", "models:/digits/1")
    pad.reload()
    expect(pad.locator("#note")).to_have_text("Blank")
    drop(pad, "4")
    expect(seen).to_have_js_property("naturalWidth", 8)

    client = Workspace().client
    client.delete_registered_model("digits")
    client.create_registered_model("digits")
    client.create_model_version("digits", client.get_model_version_download_uri("mnist", "1"))
    drop(pad, "4")
    expect(seen).to_have_js_property("naturalWidth", 28)

    pad.route("**/models", lambda route: route.fulfill(status=500))
    pad.reload()
    expect(pad.locator("#note")).to_contain_text("can't be listed")
    address = pad.url.split("?")[0]
    assert all(url.startswith((address, "data:")) for url in asked)
    assert not requests.get(address, headers={"Host": "elsewhere.invalid"}).ok
