"""The step against least squares, whose gradient and updates are worked out here in NumPy."""

import numpy as np
import pytest

from orchestrator.training.precision import LossScale
from orchestrator.training.rules import RULES
from tests.support import write_pipeline, write_project
from tests.training.stepping import as_a_gpu, trained

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.normal(size=(12, 3)).astype("float32"), RANDOM.normal(size=(12, 2)).astype("float32")
LR_MULT, DECAY_MULT = (1, 2), (1, 0.5)


@pytest.fixture(scope="module")
def least_squares(tmp_path_factory):
    folder = tmp_path_factory.mktemp("least_squares")
    np.savez(folder / "points.npz", data=X, label=Y)
    layer = {"type": "InnerProduct", "num_output": 2, "lr_mult": list(LR_MULT), "decay_mult": list(DECAY_MULT)}
    content = {
        "data": {"train": "points.npz", "val": 0, "task": "regress"},
        "mean": {"kind": "none"},
        "network": {"layers": {"fc": layer}},
        "solver": {"batch_size": 12, "shuffle": False, "base_lr": 0.1, "weight_decay": 0.1},
    }
    return write_pipeline(folder / "job.yaml", content)


def by_hand(weights, kind, steps, clip=None, l1=False):
    weights = [w.astype(float) for w in weights]
    h, v = [0.0, 0.0], [0.0, 0.0]
    m, e = (0.95, 1e-6) if kind == "AdaDelta" else (0.9, 1e-8)
    for t in range(1, steps + 1):
        error = (X @ weights[0].T + weights[1] - Y) / Y.size
        gradients = [error.T @ X, error.sum(axis=0)]
        norm = np.sqrt(sum((g**2).sum() for g in gradients))
        for i, g in enumerate(gradients):
            r, decay = 0.1 * LR_MULT[i], 0.1 * DECAY_MULT[i] * (np.sign(weights[i]) if l1 else weights[i])
            g = g * min(1, clip / norm if clip else 1) + (0 if kind == "AdamW" else decay)
            if kind in ("SGD", "Nesterov"):
                old, h[i] = h[i], m * h[i] + r * g
                u = h[i] if kind == "SGD" else (1 + m) * h[i] - m * old
            elif kind in ("AdaGrad", "RMSProp"):
                h[i] = h[i] + g**2 if kind == "AdaGrad" else 0.99 * h[i] + 0.01 * g**2
                u = r * g / (np.sqrt(h[i]) + e)
            elif kind == "AdaDelta":
                h[i] = m * h[i] + (1 - m) * g**2
                s = g * np.sqrt((v[i] + e) / (h[i] + e))
                v[i], u = m * v[i] + (1 - m) * s**2, r * s
            else:
                h[i], v[i] = m * h[i] + (1 - m) * g, 0.999 * v[i] + 0.001 * g**2
                u = r * np.sqrt(1 - 0.999**t) / (1 - m**t) * h[i] / (np.sqrt(v[i]) + e)
                u = u + (r * decay if kind == "AdamW" else 0)
            weights[i] = weights[i] - u
    return weights


def assert_close(ours, expected, tolerance=1e-4):
    for found, wanted in zip(ours, expected, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=0, atol=tolerance)


@pytest.mark.parametrize("kind", RULES)
def test_each_rule_follows_its_formula(least_squares, kind):
    before, after, *_ = trained(least_squares, 5, type=kind)
    assert_close(after, by_hand(before, kind, 5))


def test_l1_decays_by_the_sign(least_squares):
    before, after, *_ = trained(least_squares, 5, regularization_type="L1")
    assert_close(after, by_hand(before, "SGD", 5, l1=True))


def test_the_sum_over_iter_size_is_clipped_before_it_is_divided(least_squares):
    before, after, *_ = trained(least_squares, 5, batch_size=4, iter_size=3, clip_gradients=0.6)
    assert_close(after, by_hand(before, "SGD", 5, clip=0.2))


def test_iter_size_gives_the_large_batch_with_its_crops_and_dropout(tmp_path):
    pipeline = write_project(tmp_path, transform={"crop_size": 6, "mirror": True})
    assert_close(trained(pipeline, 6, batch_size=4, iter_size=3)[1], trained(pipeline, 6, batch_size=12)[1], 1e-5)


def test_how_iterations_are_cut_into_blocks_changes_no_bit(tmp_path):
    pipeline = write_project(tmp_path, transform={"crop_size": 6}, solver={"type": "Adam", "warmup": 4})
    assert_close(trained(pipeline, 7, at_once=1)[1], trained(pipeline, 7, at_once=5)[1], 0)


@pytest.mark.usefixtures("with_bfloat16")
@pytest.mark.parametrize("settings", [{"xla": True}, {"precision": "mixed"}])
def test_xla_and_mixed_precision_stay_near_the_plain_step(least_squares, settings):
    before, after, *_ = trained(least_squares, 5, **settings)
    assert_close(after, by_hand(before, "SGD", 5), 0.02)


@pytest.mark.parametrize("xla", [False, True])
def test_float16_leaves_out_updates_that_overflow_and_lowers_its_scale(least_squares, monkeypatch, xla):
    monkeypatch.setattr(LossScale, "resumed", lambda *_: LossScale(True, 2.0**20))
    before, after, step, _ = trained(least_squares, 12, 1, as_a_gpu(False), xla=xla, precision="mixed")
    left_out = 20 - round(np.log2(step.loss_scale.value))
    assert 0 < left_out < 12
    assert_close(after, by_hand(before, "SGD", 12 - left_out), 0.02)
