import os

import pytest

from orchestrator.errors import InputError
from orchestrator.resources import THREADS_VARIABLE
from orchestrator.sweeps.workers import Slots


@pytest.fixture(autouse=True)
def machine(monkeypatch):
    monkeypatch.setenv(THREADS_VARIABLE, "16")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5,7")


@pytest.mark.parametrize(
    ("wanted", "trials", "device", "shared"),
    [
        (None, 9, "auto", (3, 5, ("4", "5", "7"))),
        (None, 9, "gpu:0+2", (2, 8, ("4", "7"))),
        (None, 9, "cpu", (4, 4, ())),
        (8, 2, "cpu", (2, 8, ())),
        (32, 99, "cpu", (32, 1, ())),
    ],
)
def test_cores_and_gpus_are_shared_out(tmp_path, wanted, trials, device, shared):
    slots = Slots.share(tmp_path, wanted, trials, device)
    assert (slots.count, slots.threads, slots.gpus) == shared


def test_a_trial_gets_the_gpu_that_is_really_free(tmp_path):
    slots = Slots.share(tmp_path, None, 9, "gpu")
    held = [slots.take(lambda: False) for _ in range(3)]
    assert slots.take(given_up=lambda: True) is None
    held[1].release()
    assert slots.take(lambda: False)
    assert (os.environ["CUDA_VISIBLE_DEVICES"], os.environ[THREADS_VARIABLE]) == ("5", "5")


def test_a_gpu_that_is_not_there_is_refused(tmp_path):
    with pytest.raises(InputError, match="no GPU 3"):
        Slots.share(tmp_path, None, 2, "gpu:3")
