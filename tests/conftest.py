import os
import shutil
import signal

import hypothesis
import pytest
from filelock import FileLock

import digitlab.tracking  # noqa: F401  (it turns MLflow's telemetry off, before any test loads it)
from digitlab import load_data
from digitlab.tracking.workspace import Workspace
from tests.helpers import HAS_KERAS, SMALL_STUDY, command, need

# xdist's workers inherit these. Without them, each new process would compile the libraries anew,
# and idle BLAS threads would spin on a core that another test needs.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
os.environ["OPENBLAS_THREAD_TIMEOUT"] = "4"

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25)
hypothesis.settings.load_profile("seeded")


def pytest_runtest_setup(item):
    is_named = any(x in item.name for x in ("keras", "batch norm", "[backends]"))
    if not HAS_KERAS and (is_named or item.get_closest_marker("keras")):
        pytest.skip("TensorFlow is not installed")


@pytest.fixture(scope="session", autouse=True)
def never_the_users_store(tmp_path_factory):
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    os.environ["DIGITLAB_WORKSPACE"] = str(tmp_path_factory.mktemp("unused"))
    # A shell that starts the tests in the background would have their children ignore Ctrl-C.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def digits():
    return load_data("digits")


@pytest.fixture(scope="session")
def mnist():
    return load_data("mnist")


@pytest.fixture(scope="session")
def originals(tmp_path_factory, worker_id):
    """Workspaces that are made once for all of xdist's workers, and copied for each test."""
    own = tmp_path_factory.getbasetemp()
    shared = own if worker_id == "master" else own.parent

    def copy(name, fill, target):
        with FileLock(shared / f"{name}.lock"), pytest.MonkeyPatch.context() as patch:
            if not (root := shared / name).exists():
                root.mkdir()
                patch.setenv("DIGITLAB_WORKSPACE", str(root))
                fill()
        shutil.copytree(root, target, dirs_exist_ok=True)
        return target

    return copy


@pytest.fixture
def empty_folder(tmp_path, monkeypatch):
    """The current folder, and the workspace to be."""
    (root := tmp_path / "lab").mkdir()
    monkeypatch.setenv("DIGITLAB_WORKSPACE", str(root))
    monkeypatch.chdir(root)
    return root


@pytest.fixture
def workspace(empty_folder, originals):
    return originals("new", Workspace, empty_folder)


@pytest.fixture
def studied(empty_folder, originals, digits):
    """A workspace with SMALL_STUDY finished, under the name small."""
    return originals(
        "small", lambda: SMALL_STUDY.run(digits, name="small", workers=1), empty_folder
    )


@pytest.fixture
def champion(empty_folder, originals):
    """A workspace whose champion reads about 98% of MNIST."""

    def fill():
        options = "--hidden 128 --epochs 4 --schedule cosine --deskew --affine 1 --elastic 1"
        assert command("train", *options.split()).code == command("register").code == 0

    return originals("champion", fill, empty_folder)


@pytest.fixture
def page():
    """A tab of Chromium. The test fails if the page raises an error."""
    program = need(shutil.which("chromium") or shutil.which("google-chrome"), "Chromium")
    quiet = "background-networking", "component-update", "sync", "quic"
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program, args=[f"--disable-{name}" for name in quiet]
        )
        tab, errors = browser.new_page(has_touch=True), []
        tab.on("pageerror", lambda error: errors.append(error))
        yield tab
        browser.close()
    assert not errors
