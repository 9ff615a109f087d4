"""Why an LMDB cannot be read, told by the error's code."""

import lmdb
import pytest

from orchestrator.errors import InputError
from orchestrator.formats.lmdb_store import reading_lmdb


def refusal(path):
    with pytest.raises(InputError) as caught, reading_lmdb(path):
        pass
    return str(caught.value)


def test_an_lmdb_that_the_program_has_open_is_not_called_damaged(tmp_path):
    with lmdb.open(str(tmp_path)):
        assert "close the environment first" in refusal(tmp_path)


@pytest.mark.parametrize("content", [b"", b"x" * 9000], ids=["empty", "other"])
def test_a_file_that_is_no_lmdb_is_damaged(tmp_path, content):
    (tmp_path / "data.mdb").write_bytes(content)
    assert "damaged" in refusal(tmp_path)
