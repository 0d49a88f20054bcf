import pytest

from proofglass.models.batching import by_length, padded

LENGTHS = [3, 9, 1, 3, 5, 2]


def test_a_batch_keeps_to_its_rows():
    assert by_length(LENGTHS, rows=4) == [[2, 5, 0, 3], [4, 1]]
    assert by_length([], rows=4) == []


def test_a_batch_keeps_to_its_padded_tokens_and_a_longer_sequence_goes_alone():
    assert by_length(LENGTHS, tokens=6) == [[2, 5], [0, 3], [4], [1]]
    assert by_length(LENGTHS, tokens=10, longest_first=True) == [[1], [4, 0], [3, 5, 2]]


def test_padding_goes_on_the_side_asked_for():
    cpu = pytest.importorskip("torch").device("cpu")
    assert padded([[1, 2], [3], []], cpu).tolist() == [[1, 2], [3, 0], [0, 0]]
    assert padded([[1, 2], [3], []], cpu, left=True, filler=9).tolist() == [[1, 2], [9, 3], [9, 9]]
