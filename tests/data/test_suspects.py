import numpy as np
import pytest
from sklearn.linear_model import Ridge

from orchestrator.data.audit import suspects
from orchestrator.data.audit.suspects import by_features, by_probabilities
from orchestrator.data.findings import needing_no_action, ranked
from orchestrator.errors import Finding
from orchestrator.tasks.classes import cut_down

pytestmark = pytest.mark.filterwarnings("error")


def clusters(classes, count=400, gap=5.0, swapped=0.1, width=30):
    """Features, true classes, and labels of which the first share is wrong."""
    random, true = np.random.default_rng(0), np.arange(count) % classes
    features = (random.normal(size=(count, width)) + gap * np.eye(classes, width)[true]).astype(np.float32)
    labels, wrong = true.copy(), round(swapped * count)
    labels[:wrong] = (true[:wrong] + random.integers(1, classes, wrong)) % classes
    return features, true, labels


def softmax(logits):
    shares = np.exp(logits - logits.max(axis=1, keepdims=True))
    return (shares / shares.sum(axis=1, keepdims=True)).astype(np.float32)


def by_a_probe(features, labels, classes):
    return by_features(features.__getitem__, labels, classes)[0]


def by_a_timid_net(features, labels, classes):
    return by_probabilities(softmax(0.3 * features[:, :classes]), labels)


@pytest.mark.parametrize("named_by", [by_a_probe, by_a_timid_net])
@pytest.mark.parametrize("classes", [2, 10])
def test_swapped_labels_are_named_with_their_true_class_and_sound_ones_are_not(named_by, classes):
    features, true, labels = clusters(classes)
    found = named_by(features, labels, classes)
    hits = (labels != true)[found.samples]
    assert hits.sum() >= 36 and hits.mean() > 0.9
    assert (found.suggested == true[found.samples])[hits].mean() > 0.9
    assert (found.labels == labels[found.samples]).all() and (np.diff(found.chances) <= 0).all()
    assert len(named_by(features, true, classes).samples) <= 1


@pytest.mark.parametrize("named_by", [by_a_probe, by_a_timid_net])
@pytest.mark.parametrize("gap", [0, 1.5])
def test_the_mistakes_of_a_weak_model_are_not_blamed_on_the_labels(named_by, gap):
    features, true, _ = clusters(4, gap=gap)
    assert len(named_by(features, true, 4).samples) == 0


def test_a_class_that_the_model_does_not_know_is_not_all_wrong():
    features, true, _ = clusters(3)
    labels = np.where(np.arange(len(true)) < 15, 3, true)
    assert len(by_probabilities(softmax(features[:, :4] - [0, 0, 0, 9]), labels).samples) == 0


def test_the_few_scores_that_are_kept_of_many_classes_name_the_same():
    features, _, labels = clusters(300, count=1500, gap=8, swapped=0.03, width=300)
    scores = softmax(features)
    few = by_probabilities(cut_down(scores, suspects.RIVALS, np.arange(300) == labels[:, None]), labels)
    assert len(few.samples) > 40 and few.samples.tolist() == by_probabilities(scores, labels).samples.tolist()


def test_a_large_set_is_probed_in_parts(monkeypatch):
    monkeypatch.setattr(suspects, "_MOST_AT_ONCE", 150)
    features, true, labels = clusters(3)
    found, agreeing = by_features(features.__getitem__, labels, 3)
    assert (labels != true)[found.samples].sum() >= 36 and agreeing == pytest.approx(0.9, abs=0.02)


def test_each_score_is_that_of_a_fit_without_its_sample(monkeypatch):
    monkeypatch.setattr(suspects, "_PENALTIES", (0.1,))
    features, _, labels = clusters(3, count=30, width=8)
    trusted = np.arange(30) > 2
    scores = suspects._left_out(features, labels, 3, trusted)
    for sample in (0, 9, 29):
        others = trusted & (np.arange(30) != sample)
        fit = Ridge(0.1 * 27, fit_intercept=False).fit(features[others], np.eye(3)[labels[others]])
        np.testing.assert_allclose(scores[sample], fit.predict(features[[sample]])[0], atol=1e-4)


@pytest.mark.parametrize(("shuffles", "place"), [(True, -2), (False, 0)])
def test_findings_are_ranked_by_their_cost_with_notes_last(shuffles, place):
    counts = {"renumbered": 3, "duplicate": 90, "sorted": 500, "conflict": 2, "suspect_label": 40, "near_leak": 1}
    kinds = [
        each.kind
        for each in ranked((Finding(*each, "") for each in counts.items()), needing_no_action(shuffles=shuffles))
    ]
    assert kinds.pop(place) == "sorted"
    assert kinds == ["near_leak", "suspect_label", "conflict", "duplicate", "renumbered"]
