import numpy as np
import pytest

from orchestrator.data.columns import Field
from orchestrator.data.mean import given_mean, mean_key, read_mean, write_mean
from orchestrator.data.options import MeanOptions
from orchestrator.formats.mean_file import read_mean_file, write_binaryproto
from orchestrator.workspace.observer import Observer
from tests.data.making import converted, refusal


def mean_of(folder, values, /, **options):
    np.savez(folder / "x.npz", data=values, label=np.arange(len(values)) % 2)
    train = converted(folder / "out", folder / "x.npz", colour="bgr", layout="nchw").splits["train"]
    write_mean(train, MeanOptions(**options), folder, Observer())
    return read_mean(folder)


def test_the_mean_image_is_saved_in_both_formats(tmp_path):
    values = np.random.default_rng(0).integers(0, 256, (9000, 3, 2, 4), np.uint8)
    mean, std = mean_of(tmp_path, values, kind="image")
    np.testing.assert_allclose(mean, values.mean(axis=0), rtol=1e-6)
    np.testing.assert_array_equal(read_mean_file(tmp_path / "mean.binaryproto"), mean)
    assert std is None


def test_five_channels_get_a_mean_and_a_deviation_each(tmp_path):
    scales = np.reshape([1e-3, 1, 50, 0, 1], (5, 1, 1))
    values = (np.random.default_rng(0).normal(size=(30, 5, 4, 4)) * scales).astype(np.float32)
    values[:, 4] += 1e6
    mean, std = mean_of(tmp_path, values, kind="channel", std=True)
    np.testing.assert_allclose(mean[:, 2, 3], values.mean(axis=(0, 2, 3), dtype=float), rtol=1e-6)
    np.testing.assert_allclose(std, values.std(axis=(0, 2, 3), dtype=float) + np.eye(5)[3], rtol=1e-5)


def test_vectors_get_them_for_each_feature(tmp_path):
    mean, std = mean_of(tmp_path, [[0.0, 10], [2, 30]], std=True)
    assert (mean.tolist(), std.tolist()) == ([1, 20], [1, 10])


@pytest.mark.parametrize(
    ("options", "bgr"), [({"values": [1, 2, 3]}, [3, 2, 1]), ({"values": 7}, [7, 7, 7]), ({"kind": "none"}, [0, 0, 0])]
)
def test_given_values_are_rgb(tmp_path, options, bgr):
    assert mean_of(tmp_path, np.ones((2, 3, 2, 2)), **options)[0][:, 1, 1].tolist() == bgr


def test_a_given_file_is_used_keyed_by_content_and_checked(tmp_path):
    given, file = np.arange(12, dtype=np.float32).reshape(3, 2, 2), tmp_path / "given.binaryproto"
    write_binaryproto(file, given)
    options = MeanOptions(file=file)
    key = mean_key(options)
    np.testing.assert_array_equal(mean_of(tmp_path, np.ones((2, 3, 2, 2)), file=file)[0], given)
    assert "is 3×2×2, and the samples are 3×4×4" in refusal(given_mean, options, Field((3, 4, 4), "uint8"))
    file.write_text("not a mean")
    assert mean_key(options) != key
    assert "not a mean file" in refusal(given_mean, options, Field((3, 2, 2), "uint8"))
    assert "mean.values" in refusal(given_mean, MeanOptions(values=[1, 2]), Field((3, 2, 2), "uint8"))
