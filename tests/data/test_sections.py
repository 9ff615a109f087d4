import pytest
from pydantic import ValidationError

from orchestrator.data.options import ConvertOptions, DataOptions, MeanOptions


@pytest.mark.parametrize("written", [0.25, "0.25", ".25", "0,25", "25%", "1/4"])
def test_a_fraction_is_read_however_it_is_written(tmp_path, written):
    assert DataOptions(train=tmp_path, val=written).val == 0.25


@pytest.mark.parametrize("written", [32, "32", [32, 32], ["32", 32.0]])
def test_so_is_a_size(written):
    assert ConvertOptions(resize=written).resize == (32, 32)


@pytest.mark.parametrize(
    ("model", "values", "message"),
    [
        (DataOptions, {"train": ".", "val": 20}, "below 1"),
        (DataOptions, {"train": {"label": "."}}, "needs one named `data`"),
        (DataOptions, {"train": ".", "classes": ["a", "a"]}, "listed twice"),
        (DataOptions, {"train": ".", "encoding": "klingon"}, "not a known encoding"),
        (ConvertOptions, {"resize": [32, 32, 3]}, "expected a size"),
        (ConvertOptions, {"resize": 20_000}, "250 megapixels"),
        (ConvertOptions, {"encoded": True, "backend": "hdf5"}, "only LMDB"),
        (MeanOptions, {"file": ".", "values": 1}, "both give the mean"),
    ],
)
def test_mistakes_are_refused(model, values, message):
    with pytest.raises(ValidationError, match=message):
        model(**values)
