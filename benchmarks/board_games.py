"""Opponents for PettingZoo's tic-tac-toe and connect four, and the exact odds of a tic-tac-toe policy.

paceline eval RUN --opponent benchmarks.board_games:perfect_tictactoe --episodes 1000
paceline eval RUN --opponent benchmarks.board_games:two_move_connect_four --episodes 500
python -m benchmarks.board_games RUN
"""

import random
import sys
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

import paceline

Squares = frozenset[int]
Moves = Callable[[Squares, Squares], list[int]]
"""Returns the squares among which a player chooses at random, given its own squares and the other's."""


def _lines(rows: int, columns: int, length: int) -> list[Squares]:
    return [
        frozenset((row + i * down) * columns + column + i * right for i in range(length))
        for row in range(rows)
        for column in range(columns)
        for down, right in ((0, 1), (1, 0), (1, 1), (1, -1))
        if row + (length - 1) * down < rows and 0 <= column + (length - 1) * right < columns
    ]


THREES, FOURS = _lines(3, 3, 3), _lines(6, 7, 4)


def _has_line(squares: Squares, lines: list[Squares]) -> bool:
    return any(line <= squares for line in lines)


def _sides(observation: dict[str, np.ndarray]) -> list[Squares]:
    """Returns the squares of the player to move, and the other's."""
    return [frozenset(np.flatnonzero(observation["observation"][..., side]).tolist()) for side in (0, 1)]


def free_squares(own: Squares, other: Squares) -> list[int]:
    return [square for square in range(9) if square not in own and square not in other]


@cache
def _value(own: Squares, other: Squares) -> int:
    """Returns the result of perfect tic-tac-toe for the player to move."""
    if _has_line(other, THREES):
        return -1
    return max((-_value(other, own | {square}) for square in free_squares(own, other)), default=0)


def best_squares(own: Squares, other: Squares) -> list[int]:
    return [
        square for square in free_squares(own, other) if -_value(other, own | {square}) == _value(own, other)
    ]


def perfect_tictactoe(observation: dict[str, np.ndarray]) -> int:
    """Chooses at random among the moves that keep the best result."""
    return random.choice(best_squares(*_sides(observation)))


def _landings(taken: Squares) -> list[int]:
    """Returns the lowest free square of each column of connect four that has one."""
    columns = ([square for square in range(column, 42, 7) if square not in taken] for column in range(7))
    return [free[-1] for free in columns if free]


def two_move_connect_four(observation: dict[str, np.ndarray]) -> int:
    """Searches its own move and the reply. It wins if it can, or else plays anywhere that no reply wins."""
    own, other = _sides(observation)

    def value(square: int) -> int:
        if _has_line(own | {square}, FOURS):
            return 1
        return -any(_has_line(other | {reply}, FOURS) for reply in _landings(own | other | {square}))

    values = {square: value(square) for square in _landings(own | other)}
    return random.choice([square for square in values if values[square] == max(values.values())]) % 7


def tictactoe_odds(policy: Moves, opponent: Moves) -> list[np.ndarray]:
    """Returns the policy's chances of a win, a draw and a loss in each seat, over every possible game."""

    @cache
    def odds(own: Squares, other: Squares, policy_moves: bool) -> np.ndarray:
        if _has_line(other, THREES):
            return np.eye(3)[2 if policy_moves else 0]
        if not free_squares(own, other):
            return np.eye(3)[1]
        moves = (policy if policy_moves else opponent)(own, other)
        return np.mean([odds(other, own | {square}, not policy_moves) for square in moves], axis=0)

    return [odds(frozenset(), frozenset(), is_first) for is_first in (True, False)]


def moves_of(agent: Any) -> Moves:
    def moves(own: Squares, other: Squares) -> list[int]:
        board = np.array([[square in own, square in other] for square in range(9)], np.int8)
        return [int(agent.act({"observation": board.reshape(3, 3, 2), "action_mask": 1 - board.max(1)}))]

    return moves


if __name__ == "__main__":
    trained = moves_of(paceline.load(sys.argv[1]))
    for name, rival in (("random moves", free_squares), ("perfect play", best_squares)):
        for seat, (win, draw, loss) in zip(("first", "second"), tictactoe_odds(trained, rival), strict=True):
            print(f"Moving {seat} against {name}: wins {win:.2%}, draws {draw:.2%}, loses {loss:.2%}")
