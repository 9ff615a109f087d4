import numpy as np

from orchestrator.labels import LabelMap
from orchestrator.tasks.classes import best_few
from orchestrator.tasks.task import as_cell, task_of

PETS = ("cat", "dog", "eel")


def said(labels, scores):
    return task_of(labels).in_words(task_of(labels).decide(np.float32(scores)))


def test_a_class_is_shown_by_its_name_and_a_tie_goes_to_the_later_one_as_in_caffe():
    scores = [[0.7, 0.2, 0.1], [0.4, 0.4, 0.2]]
    assert said(LabelMap(task="classify", names=PETS), scores) == ["cat", "dog"]
    ranked = best_few(task_of(LabelMap(task="classify", names=PETS)), np.float32(scores), 3)
    assert [[pair["label"] for pair in row] for row in ranked] == [["cat", "dog", "eel"], ["dog", "cat", "eel"]]


def test_an_output_beyond_the_classes_is_not_taken_for_one():
    assert said(LabelMap(task="classify", names=("1", "2")), [[0.1, 0.2, 0.7]]) == ["output 2"]


def test_several_labels_are_as_sure_as_the_least_sure():
    labels, scores = LabelMap(task="classify", names=PETS, shape=(2,)), [[[0.9, 0.25], [0.1, 0.25], [0, 0.5]]]
    assert said(labels, scores) == [["cat", "eel"]]
    assert task_of(labels).confidence(np.float32(scores)) == [0.5]


def test_multilabel_names_every_class_above_a_half():
    labels, scores = LabelMap(task="multilabel", names=PETS, shape=(3,)), [[1, 0.25, 0.875], [0, 0, 0.125]]
    assert [as_cell(label) for label in said(labels, scores)] == ["cat;eel", ""]
    assert task_of(labels).confidence(np.float32(scores)).tolist() == [0.75, 0.875]


def test_targets_are_numbers_with_the_digits_of_their_type_and_maps_have_no_words():
    labels = LabelMap(task="regress")
    assert said(labels, [[0.1]]) == [0.1]
    assert said(labels, [[0.1, 2]]) == [[0.1, 2]]
    assert said(labels, np.zeros((1, 1, 4, 4))) == [None]
