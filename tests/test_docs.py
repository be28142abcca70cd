"""The manual's examples, run page by page in a new workspace."""

import re
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import matplotlib
import mlflow
import pytest
from PIL import Image, ImageOps

from digitlab import Config
from digitlab.data.export import export
from tests.helpers import ROOT, command, script, write_bitmaps
from tests.prediction.handwriting import write

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# Installing is checked by .ci/run. Servers and clusters have tests that start and stop them.
ELSEWHERE = re.compile(
    r"git |cd |pip |uv sync|pytest|digitlab (ui|draw)|optuna-dashboard|mlflow |curl |python -c "
    r"|dask |export |.* --(scheduler|storage) |from dask_jobqueue|python experiments/benchmark"
)
QUICK_FORMS = {
    "python studies/mine": "--data digits --seeds 1 --trials 2 --workers 1",
    "digitlab train --start-from": "--epochs 1",
    "digitlab train --data photos": "--epochs 20",
    "digitlab train experiments/photos": "--epochs 1",
    "python studies/": "--quick --hidden 20 --trials 1 --seeds 2 --workers 1",
    "python experiments/reproduce.py sklearn_bitmaps": "--quick",
    "python experiments/reproduce.py": "scratch_textbook --quick",
    "digitlab train": "--epochs 1 --hidden 20",
}


def examples(page):
    """Each command, and each Python block, in the order of the page."""
    for language, block in BLOCK.findall(page.read_text("utf-8")):
        for example in [block] if language == "python" else re.split(r"\n| && ", block):
            example = example.removeprefix("uv run ")
            if example and not ELSEWHERE.match(example):
                yield language, example


@pytest.fixture
def users_files(champion, mnist):
    """What the examples take the reader to have."""
    command("init", champion)
    write("7").convert("RGB").save("photo.jpg")
    Path("scans").mkdir()
    write("4").save("scans/4_mine.png")
    Path("my-pictures").mkdir()
    for number in range(12):
        write(str(number % 3)).rotate(number, fillcolor="white").save(
            f"my-pictures/{number % 3}_{number}.png"
        )
    for number, label in enumerate(mnist.test.labels[:200]):
        Path("photos", str(label)).mkdir(parents=True, exist_ok=True)
        grey = Image.fromarray(mnist.test.pixels[number].reshape(28, 28))
        ImageOps.colorize(grey, "teal", "red").save(f"photos/{label}/{number}.jpg")
    shutil.copytree("photos/7", "new")
    small = replace(mnist, train=mnist.train[:600], test=mnist.test[:100])
    export(small, Path("fashion-mnist"))
    export(small, Path("small.csv"))[1].rename("test.csv")
    for folder, part in ("trainingDigits", mnist.train[:100]), ("testDigits", mnist.test[:30]):
        write_bitmaps(Path("bitmaps", folder), part.pixels.reshape(-1, 28, 28), part.labels)
    yield
    mlflow.set_tracking_uri(None)  # an example sets it for the whole process


def run_command(line):
    quick = next((more for start, more in QUICK_FORMS.items() if line.startswith(start)), "")
    if "RUN_ID" in line:
        line = line.replace("RUN_ID", command("runs", "train", "--json").json[0]["run_id"])
    program, *words = shlex.split(line, comments=True) + quick.split()
    return {"digitlab": command, "python": script}[program](*words)


@pytest.mark.parametrize("manual", [x for x in PAGES if any(examples(x))], ids=lambda x: x.name)
def test_examples_run(manual, users_files):
    matplotlib.use("agg")
    notebook = {"__name__": "notebook"}
    for language, example in examples(manual):
        if "keras" in example.lower():
            pytest.importorskip("tensorflow")
        if language == "sh":
            outcome = run_command(example)
            assert outcome.code == 0, (example, outcome.err)
        elif file := re.match(r"# (\S+\.py)\n", example):
            Path(file[1]).write_text(example, "utf-8")
        else:
            exec(example, notebook)


@pytest.mark.parametrize("manual", PAGES, ids=lambda x: x.name)
def test_links_lead_somewhere(manual):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", manual.read_text("utf-8")):
        target = manual.parent / name if name else manual
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", x.lower()).replace(" ", "-") for x in headings]


def test_every_setting_is_described():
    manual = (ROOT / "docs" / "backends.md").read_text("utf-8")
    assert [name for name in Config.model_fields if f"`{name}`" not in manual] == []
