"""An encoder for games that are won by stones in a row, such as connect four and gomoku."""

from itertools import product

import torch
from torch import Tensor, nn

DIRECTIONS = ((0, 1), (1, 0), (1, 1), (1, -1))


def lines_on(rows: int, columns: int, length: int) -> Tensor:
    """Returns a matrix [lines, squares] with a 1 for each square of each straight line of this length."""
    lines = [
        [(row + step * down) * columns + column + step * right for step in range(length)]
        for row, column, (down, right) in product(range(rows), range(columns), DIRECTIONS)
        if row + (length - 1) * down < rows and 0 <= column + (length - 1) * right < columns
    ]
    return torch.zeros(len(lines), rows * columns).scatter(1, torch.tensor(lines), 1.0)


class LineEncoder(nn.Module):
    """Counts the lines through each empty square that a player may still fill, and convolves those counts.

    The board is `observation`, with a plane for each of two players. Convolutions alone would have to learn
    each direction and each gap of a line apart, from the few games that end with it.
    """

    lines: Tensor
    held: Tensor

    def __init__(self, shapes: dict[str, tuple[int, ...]], length: int = 4, channels: int = 12) -> None:
        super().__init__()
        players, rows, columns = shapes["observation"]
        if players != 2 or not 2 <= length <= max(rows, columns):
            raise ValueError(f"It needs a board of two planes, with room for a line of {length}.")
        self.register_buffer("lines", lines_on(rows, columns, length), persistent=False)
        self.register_buffer("held", torch.arange(1.0, length)[:, None], persistent=False)
        self.convolution = nn.Conv2d(2 * length + 1, channels, 3, padding=1)

    def planes(self, board: Tensor) -> Tensor:
        """Returns planes of the empty squares, of each player's stones, and then of each player's open lines.

        Those have a plane for each number of stones that a line already holds, from 1 to `length` - 1.
        """
        stones = (board > 0).flatten(2).float()  # A stone stays above 0 when observations are normalised.
        empty, counts = 1 - stones.sum(1, keepdim=True), stones @ self.lines.T
        is_open = (counts * (counts.flip(1) == 0)).unsqueeze(2) == self.held
        through = is_open.flatten(1, 2).float() @ self.lines * empty
        return torch.cat([empty, stones, through], 1).unflatten(2, board.shape[2:])

    def forward(self, observation: dict[str, Tensor]) -> Tensor:
        return self.convolution(self.planes(observation["observation"])).relu().flatten(1)
