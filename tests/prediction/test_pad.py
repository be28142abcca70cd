import subprocess
import sys

import numpy as np
import requests
from playwright.sync_api import expect

from tests.helpers import background, command
from tests.prediction.handwriting import STROKES, write

DROP = """bytes => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([new Uint8Array(bytes)], "p.png"));
    document.dispatchEvent(new DragEvent("drop", { dataTransfer }));
}"""


def test_drawing_dropping_and_choosing_a_version(champion, page):
    command("register", command("train", "--data", "digits", "--json").json["run_id"])
    program = sys.executable, "-m", "digitlab", "draw", "--no-browser", "--port", 0
    with background(*program, stdout=subprocess.PIPE) as server:
        address, asked = server.stdout.readline().split()[-1], []
        page.on("request", lambda request: asked.append(request.url))
        page.goto(address)
        expect.set_options(timeout=30_000)
        page.select_option("#model", "models:/mnist/1")
        box = page.locator("#pad").bounding_box()
        points = np.array(STROKES[7][0]) * 200 + (box["x"] + 80, box["y"] + 60)

        page.mouse.move(*points[0])
        page.mouse.down()
        for point in points[1:]:
            page.mouse.move(*point, steps=5)
        expect(page.locator("#answer")).to_have_text("7")  # before the pen is lifted
        page.mouse.up()
        expect(page.locator("#scores progress")).to_have_count(10)
        page.click("#clear")
        expect(page.locator("#note")).to_have_text("Blank")

        finger = page.context.new_cdp_session(page)
        for kind, y in ("touchStart", 60), ("touchMove", 160), ("touchMove", 260):
            touch = [{"x": box["x"] + 150, "y": box["y"] + y}]
            finger.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": touch})
        finger.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        expect(page.locator("#answer")).to_have_text("1")

        write("42", (700, 400)).save("p.png")
        page.evaluate(DROP, list((champion / "p.png").read_bytes()))
        expect(page.locator("#answer")).to_have_text("42")
        page.select_option("#model", "models:/digits/1")
        expect(page.locator("#seen")).to_have_attribute("width", "8")
        page.evaluate(DROP, [1, 2, 3])
        expect(page.locator("#note")).to_contain_text("no picture")

        assert all(url.startswith((address, "data:")) for url in asked)
        assert requests.get(address, headers={"Host": "elsewhere.invalid"}).status_code == 400
