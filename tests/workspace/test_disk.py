import errno
import os

import psutil
import pytest

from orchestrator.workspace.disk import Flusher, opened_ahead


def test_files_come_in_order_beside_missing_ones_and_none_stays_open(tmp_path):
    paths = [tmp_path / str(number) for number in range(100)]
    for path in paths[::2]:
        path.write_text(path.name)
    names, before = list(map(str, paths)), psutil.Process().open_files()
    found = [opened.errno if isinstance(opened, OSError) else os.read(opened, 9) for opened in opened_ahead(names)]
    assert found == [errno.ENOENT if number % 2 else b"%d" % number for number in range(100)]
    next(abandoned := opened_ahead(names))
    abandoned.close()
    assert psutil.Process().open_files() == before


def test_a_flush_that_fails_in_the_background_is_raised(tmp_path):
    (flusher := Flusher()).wrote(tmp_path / "gone", 2**30)
    with pytest.raises(FileNotFoundError):
        flusher.wait()
