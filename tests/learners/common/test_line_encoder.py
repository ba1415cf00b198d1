"""The encoder for games of stones in a row, on boards that are counted by hand."""

import pytest
import torch

from paceline.learners.common.line_encoder import LineEncoder, lines_on


@pytest.mark.parametrize(("board", "length", "count"), [((3, 3), 3, 8), ((6, 7), 4, 69), ((15, 15), 5, 572)])
def test_a_board_has_its_known_number_of_lines(board, length, count):
    lines = lines_on(*board, length)
    assert len(lines.unique(dim=0)) == len(lines) == count
    assert (lines.sum(1) == length).all()


@pytest.mark.parametrize(("empty", "stone"), [(0, 1), (-0.4, 2.3)], ids=["as given", "normalised"])
def test_only_lines_that_the_other_player_has_left_open_are_counted(empty, stone):
    rows = ["xx.", ".o.", "..."]
    stones = torch.tensor([[[[square == player for square in row] for row in rows] for player in "xo"]])
    planes = LineEncoder({"observation": (2, 3, 3)}, 3).planes(torch.where(stones, stone, empty).float())
    assert planes[0].tolist() == [
        [[0, 0, 1], [1, 0, 1], [1, 1, 1]],
        *stones[0].tolist(),
        [[0, 0, 0], [1, 0, 0], [1, 0, 0]],  # Lines with one x.
        [[0, 0, 1], [0, 0, 0], [0, 0, 0]],  # Lines with two.
        [[0, 0, 1], [1, 0, 1], [1, 0, 0]],  # Lines with one o.
        [[0, 0, 0], [0, 0, 0], [0, 0, 0]],
    ]


@pytest.mark.parametrize(("shape", "length"), [((3, 6, 7), 4), ((2, 6, 7), 8)])
def test_a_board_that_does_not_suit_is_refused(shape, length):
    with pytest.raises(ValueError, match=f"two planes, with room for a line of {length}"):
        LineEncoder({"observation": shape}, length)
