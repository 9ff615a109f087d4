import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.data.dataset import sample_indices


def test_every_epoch_is_a_fresh_permutation():
    first, second = sample_indices(50, seed=1, shuffle=True)(0, 100).reshape(2, 50)
    assert sorted(first) == sorted(second) == list(range(50))
    assert list(first) != list(second)


def test_without_shuffling_the_order_is_the_stores():
    assert list(sample_indices(4, seed=1, shuffle=False)(2, 7)) == [2, 3, 0, 1, 2, 3, 0]


@given(st.integers(1, 20), st.integers(0, 60), st.integers(1, 60))
def test_any_stretch_is_a_slice_of_the_one_stream(count, position, length):
    whole = sample_indices(count, 3, True)(0, 120)
    assert list(sample_indices(count, 3, True)(position, length)) == list(whole[position : position + length])


def test_balance_draws_classes_evenly():
    labels = np.array([0] * 90 + [2] * 8 + [5])
    drawn = sample_indices(99, 0, True, labels)(0, 99)
    assert list(np.bincount(labels[drawn])) == [33, 0, 33, 0, 0, 33]
    assert len(set(drawn[labels[drawn] == 0])) == 33
