"""mixup against its formulas, which are worked out here in NumPy with gradients by finite differences."""

import numpy as np
import pytest

from orchestrator.network.plugins import using_plugins
from orchestrator.training.mixup import blended_fields, mixup_problems, partner_share
from tests.network.kernels import has_gpu_kernel
from tests.network.making import build, problems_of
from tests.network.plugins import FOCAL
from tests.support import SMALL_NET, write_pipeline, write_project
from tests.training.stepping import operations_of, plan_of, trained

RANDOM = np.random.default_rng(0)
X, CLASSES = RANDOM.normal(size=(12, 4)).astype("float32"), np.arange(12) ** 2 % 5 % 3 + np.arange(12) // 10
AMOUNTS = np.where(RANDOM.random((12, 3)) < 0.25, np.nan, RANDOM.normal(size=(12, 3))).astype("float32")
FLAGS = RANDOM.choice([0, 1, 255], (12, 3))
ALPHA, RATE = 2, 0.5
FC = {"fc": {"type": "InnerProduct", "num_output": 3}}


def softmax(scores):
    return np.exp(scores) / np.exp(scores).sum(1, keepdims=True)


def smoothed_entropy(scores, own, other, share):
    targets = (1 - share) * np.eye(3)[own] + share * np.eye(3)[other]
    return -((0.9 * targets + 0.1 / 3) * np.log(softmax(scores))).sum(1).mean()


def focal(scores, own, other, share):
    each = -((1 - softmax(scores)) ** 2) * np.log(softmax(scores))
    return ((1 - share) * each[range(12), own] + share * each[range(12), other]).mean()


def entropy_of_known_flags(scores, own, other, share):
    present, absent = ((1 - share) * (own == flag) + share * (other == flag) for flag in (1, 0))
    return (present * np.logaddexp(0, -scores) + absent * np.logaddexp(0, scores)).sum() / 12


def squares_of_known_amounts(scores, own, other, share):
    """Where one of two is blank, the other is the target, and weighs as its sample does in the blend."""
    first, second = (1 - share) * np.isfinite(own), share * np.isfinite(other)
    weights = first + second
    targets = (first * np.nan_to_num(own) + second * np.nan_to_num(other)) / np.maximum(weights, 1e-30)
    return (weights * (scores - targets) ** 2).sum() / 2 / weights.sum()


CASES = {
    "classify": (CLASSES, {"layers": FC, "label_smoothing": 0.1}, smoothed_entropy),
    "plugin": (CLASSES, {"layers": FC | {"loss": {"type": "FocalLoss"}}}, focal),
    "custom": (
        FLAGS,
        {"layers": FC | {"loss": {"type": "SigmoidCrossEntropyLoss", "ignore_label": 255}}},
        entropy_of_known_flags,
    ),
    "regress": (AMOUNTS, {"layers": FC, "scale_targets": False}, squares_of_known_amounts),
}


def project(folder, case):
    labels, network, _ = CASES[case]
    np.savez(folder / "points.npz", data=X, label=labels)
    content = {
        "data": {"train": "points.npz", "val": 0, "task": case.replace("plugin", "classify")},
        "mean": {"kind": "none"},
        "transform": {"mixup": ALPHA},
        "network": network,
        "solver": {"batch_size": 12, "shuffle": False, "base_lr": RATE, "momentum": 0, "weight_decay": 0},
    }
    return write_pipeline(folder / "job.yaml", content)


def assert_follows_formula(stepped, case, tolerance=1e-5):
    labels, _, formula = CASES[case]
    weights = np.column_stack(stepped.before).astype(float)
    for iteration, outputs in enumerate(stepped.outputs):
        share = partner_share(0, ALPHA, iteration)
        blends = np.column_stack([(1 - share) * X + share * np.roll(X, -1, 0), np.ones(12)])

        def loss(weights, blends=blends, share=share):
            return formula(blends @ weights.T, labels, np.roll(labels, -1, 0), share)

        assert outputs["loss"] == pytest.approx(loss(weights), abs=tolerance)
        if "accuracy" in outputs and tolerance < 1e-3:
            assert outputs["accuracy"] == pytest.approx(np.mean((blends @ weights.T).argmax(1) == labels))
        nudges = 1e-6 * np.eye(weights.size).reshape(-1, *weights.shape)
        slopes = [(loss(weights + nudge) - loss(weights - nudge)) / 2e-6 for nudge in nudges]
        weights = weights - RATE * np.reshape(slopes, weights.shape)
    np.testing.assert_allclose(np.column_stack(stepped.after), weights, atol=tolerance)


@pytest.mark.parametrize("case", CASES)
def test_the_loss_and_its_gradient_follow_the_formula(case, tmp_path):
    with using_plugins(FOCAL):
        assert_follows_formula(trained(project(tmp_path, case), 4), case)


@pytest.mark.usefixtures("with_bfloat16")
def test_small_batches_under_xla_in_mixed_precision_have_the_same_blends(tmp_path):
    stepped = trained(project(tmp_path, "classify"), 4, batch_size=3, iter_size=4, xla=True, precision="mixed")
    assert_follows_formula(stepped, "classify", 0.01)


@pytest.mark.parametrize("alpha", [1e-6, 0.2, 4])
def test_the_shares_are_the_smaller_side_of_a_beta_distribution(alpha):
    shares = np.array([partner_share(1, alpha, iteration) for iteration in range(2000)])
    assert shares.min() >= 0 and shares.max() <= 0.5
    assert np.mean(shares * (1 - shares)) == pytest.approx(alpha / (4 * alpha + 2), abs=0.005)


def test_images_are_blended_with_their_own_crops_however_the_batch_is_cut_and_the_network_runs_once(tmp_path):
    layers = {"conv": {"type": "Convolution", "num_output": 2, "kernel_size": 3}, **SMALL_NET}
    transform = {"mixup": 1, "crop_size": 6, "mirror": True}
    pipeline = write_project(tmp_path, transform=transform, network={"layers": layers}, solver={"ema": 0.5})
    whole, singly = trained(pipeline, 4, batch_size=5), trained(pipeline, 4, batch_size=1, iter_size=5)
    for found, wanted in zip(singly.after, whole.after, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-5)
    operations = operations_of(whole.step)
    kinds = [operation.type for operation in operations]
    assert (kinds.count("Conv2D"), kinds.count("LogSoftmax")) == (1, 2)
    assert {operation.type for operation in operations if not has_gpu_kernel(operation)} == set()


def test_a_label_that_passes_through_layers_is_still_not_blended():
    layers = "{fc: {type: InnerProduct, num_output: 1}, shifted: {type: Bias, input: label}, "
    network = build(layers + "loss: {type: EuclideanLoss, input: [shifted, fc]}}", task="custom", label=(1,))
    assert blended_fields(network) == {"data"}


@pytest.mark.parametrize(
    ("layers", "reason"),
    [
        (
            "{words: {type: Embed, input_dim: 9, num_output: 2}, flat: {type: Flatten}, loss: {type: HingeLoss}}",
            "`words` takes indices",
        ),
        (
            "{parts: {type: Slice, slice_point: 1, output: [class, rest]}, "
            "fc: {type: InnerProduct, input: rest, num_output: 3}, loss: {type: HingeLoss, input: [fc, class]}}",
            "`loss` takes indices from `data`",
        ),
        (
            "{a: {type: InnerProduct, num_output: 2}, b: {type: InnerProduct, input: data, num_output: 2}, "
            "loss: {type: ContrastiveLoss, input: [a, b, label]}}",
            "compares pairs",
        ),
    ],
)
def test_what_cannot_be_blended_is_refused(layers, reason):
    (problem,) = mixup_problems(build(layers, shape=(4,), task="custom"), None)
    assert reason in problem.message


def test_a_tables_categories_are_refused_as_indices_and_blended_as_one_hot_columns(tmp_path):
    (tmp_path / "t.csv").write_text("size,kind,label\n" + "".join(f"{n}.5,{'ab'[n % 2]},{n % 3}\n" for n in range(40)))

    def planned(preset):
        content = {"data": {"train": "t.csv"}, "transform": {"mixup": 0.2}, "network": {"preset": preset}}
        return plan_of(write_pipeline(tmp_path / "job.yaml", content))

    (problem,) = problems_of(planned, "tabular")
    assert problem.key == ("transform", "mixup") and "categories" in problem.message
    assert blended_fields(planned("mlp").network) == {"data"}
