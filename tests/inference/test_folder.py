import json
from dataclasses import replace

import numpy as np
import pytest

from orchestrator.errors import InputError
from orchestrator.inference.model import FILES, Model
from tests.inference.making import make_model


def test_a_saved_model_comes_back_whole(tmp_path):
    transposed = np.random.default_rng(0).random((12, 16, 3), np.float32).transpose(2, 0, 1)
    model = make_model(transform={"crop_size": 9}, mean=transposed, std=np.float32([1, 2, 3]), data={"layout": "nhwc"})
    model.save(tmp_path)
    loaded = Model.load(tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == sorted(FILES)
    assert (loaded.labels, loaded.network.definition) == (model.labels, model.network.definition)
    assert loaded.data == model.data
    np.testing.assert_equal(vars(loaded.preprocessing), vars(model.preprocessing))
    np.testing.assert_equal(loaded.weights, model.weights)


def test_a_description_takes_any_weights_that_fit(tmp_path):
    model = make_model()
    replace(model, weights={}).save(tmp_path, with_weights=False)
    assert Model.load(tmp_path, model.weights).weights is model.weights
    with pytest.raises(InputError, match=r"its weights lack `fc.*` of shape"):
        Model.load(tmp_path, make_model(shape=(3, 20, 20)).weights)


def test_a_newer_format_is_refused_as_such(tmp_path):
    (tmp_path / "model.json").write_text(json.dumps({"format": 2, "something": "new"}))
    with pytest.raises(InputError, match=r"has format 2.*\n  fix: upgrade orchestrator"):
        Model.load(tmp_path)


@pytest.mark.parametrize("name", FILES)
def test_a_file_that_is_cut_short_or_missing_is_named(tmp_path, name):
    make_model().save(tmp_path)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-20])
    with pytest.raises(InputError, match=f"{name}: this model is damaged: this file is cut short"):
        Model.load(tmp_path)
    (tmp_path / name).unlink()
    with pytest.raises(InputError, match=f"{name}: this model is damaged: this file is missing"):
        Model.load(tmp_path)
