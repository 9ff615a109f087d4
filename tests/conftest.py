import contextlib
import gc
import importlib.util
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parent.parent
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ.pop("MLFLOW_TRACKING_URI", None)
# The tests compare bits, on the CPU. Only those marked `gpu` see one, in the commands that they start.
_VISIBLE_GPUS = os.environ.get("CUDA_VISIBLE_DEVICES")
os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
# The tests run side by side, and OpenBLAS's idle threads spin, in NumPy and in real Caffe.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# Importing and tracing make millions of objects that stay, and Python would search them for garbage again and again.
gc.set_threshold(100_000)


def pytest_collection_modifyitems(items):
    """Files with slow tests come first, so that no worker is left alone with one at the end."""
    slow = {item.path for item in items if item.get_closest_marker("slow")}
    items.sort(key=lambda item: item.path not in slow)


@pytest.fixture(scope="module", autouse=True)
def _libraries_frozen():
    """As in a command's own process. A sweep collects garbage after each trial, and would search every library."""
    gc.collect()
    gc.freeze()


@pytest.fixture
def with_gpus(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    if _VISIBLE_GPUS is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", _VISIBLE_GPUS)


@pytest.fixture
def with_bfloat16(monkeypatch):
    """Any processor can run it, and over short sums as exactly as one that has it."""
    monkeypatch.setattr("orchestrator.inference.devices.processor_has_bfloat16", lambda: True)


def _needed(path, reason):
    """CI sets REQUIRE_ALL, so that nothing there is skipped unnoticed."""
    if path is None or not Path(path).exists():
        (pytest.fail if os.environ.get("REQUIRE_ALL") else pytest.skip)(reason)
    return Path(path)


def need_plyvel():
    spec = importlib.util.find_spec("plyvel")
    _needed(spec and spec.origin, "plyvel is not installed: pip install '.[leveldb]', which may need a C++ compiler")


@pytest.fixture(scope="session")
def samples():
    return _needed(ROOT.parent / "shared" / "samples", "the public sample files are not in ../shared/samples")


@pytest.fixture(scope="session")
def caffe_home():
    """The folder with real Caffe's tools and its Python in bin/."""
    return _needed(os.environ.get("CAFFE_HOME"), "real Caffe is not installed: set CAFFE_HOME")


@pytest.fixture(scope="session")
def fashion_mnist():
    return _needed("/usr/share/datasets/fashion-mnist", "Debian's dataset-fashion-mnist is not installed")


@pytest.fixture(scope="session")
def chromium():
    return _needed(shutil.which("chromium"), "chromium is not on PATH")


@pytest.fixture(scope="module")
def spread(tmp_path_factory):
    """A folder with the data of the pipelines whose keys are pinned."""
    from tests.released.spread import write_data

    with contextlib.chdir(folder := tmp_path_factory.mktemp("spread")):
        write_data()
    return folder
