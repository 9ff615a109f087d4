import subprocess
import sys

import psutil
import pytest

from orchestrator.tracking import worker
from tests.tracking.records import eventually

PARENT = """
from orchestrator.tracking import worker
print(worker.call("tables.duration", 1), flush=True)
input()
"""


@pytest.fixture
def child():
    child = worker._Child()
    yield child
    child.stop()


def test_it_outlives_a_failure_and_is_replaced_when_it_dies(child):
    with pytest.raises(worker.Failure, match=r"^TypeError: "):
        child.call("tables.duration", "soon")
    assert child.call("tables.duration", 61) == "1 min 1 s"
    child._process.kill()
    child._process.wait()
    assert child.call("tables.duration", 2) == "2 s"


@pytest.mark.slow
def test_it_ends_with_a_parent_that_is_killed():
    with subprocess.Popen([sys.executable, "-c", PARENT], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        assert parent.stdout.readline() == b"1 s\n"
        (child,) = psutil.Process(parent.pid).children()
        parent.kill()

    def has_ended():
        try:
            return child.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    eventually(has_ended)
