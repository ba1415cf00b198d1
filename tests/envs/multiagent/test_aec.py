"""An AEC game gives each agent's moves with what it was paid between them."""

import numpy as np
import pytest

from paceline.actors.stream import StepStream
from paceline.core.errors import UsageError
from paceline.envs.codecs import CodecRules
from paceline.envs.multiagent.game import Game
from paceline.envs.multiagent.match import Match
from paceline.envs.source import find_env
from tests.support.aec_games import AEC_GAMES, Script


def test_moves_in_a_row_an_agent_that_leaves_and_a_truncation():
    games = CodecRules(0, {}, None).loop_over([find_env(f"{AEC_GAMES}:Script", {}).make()])
    stream, moves = StepStream(games, [0] * 3, 1, "the test"), []
    for row in (stream.step(np.zeros(3, int), {}) for _ in range(10)):
        for i in np.flatnonzero(row.episode_step >= 0):
            following = None if row.terminated[i] else row.next_observation["vector"][i, 0]
            moves.append(
                ("abc"[i], row.observation["vector"][i, 0], row.reward[i], following, row.truncated[i])
            )
    expected = [("a", 0, 1, 1, False), ("a", 1, 2 + 3 + 4, 4, False), ("a", 4, 5, 5, True)]
    expected += [("b", 2, 30, None, False), ("c", 3, 400 + 500, None, False)]
    assert sorted(moves, key=lambda move: move[:2]) == [move for move in expected for _ in range(2)]
    assert [(e.score, e.length) for _, e in stream.episodes] == [((15 + 60 + 1500) / 3, 5)] * 2


@pytest.mark.parametrize("name", ["tictactoe_v3", "connect_four_v3", "rps_v2"])
def test_a_classic_game_goes_as_pettingzoos_own_loop_plays_it(name):
    source = find_env(f"pettingzoo.classic.{name}:env", {})
    ours, theirs, rng = source.make(), source.spec.entry_point.__wrapped__(), np.random.default_rng(0)
    for _ in range(5):
        match, returns = Match(ours.reset()[0], 0), {}
        theirs.reset()
        for agent in theirs.agent_iter():
            seen, reward, terminated, truncated, _ = theirs.last()
            returns[agent], action = returns.get(agent, 0) + reward, None
            if not (terminated or truncated):
                np.testing.assert_equal(match.seen, {agent: seen})
                action = int(rng.choice(np.flatnonzero(seen["action_mask"]) if name != "rps_v2" else 3))
                over = match.play(ours, {agent: action}).over
            theirs.step(action)
        assert over and match.returns == returns


def test_an_illegal_move_still_forfeits_the_game():
    game = find_env("pettingzoo.classic.tictactoe_v3:env", {}).make()
    match = Match(game.reset()[0], 0)
    assert [match.play(game, {agent: 4}).over for agent in ("player_1", "player_2")] == [False, True]
    assert match.returns == {"player_1": 0, "player_2": -1}


class KeepsTheDead(Script):
    def _was_dead_step(self, action):
        pass


def test_a_game_that_never_moves_on_from_an_agent_that_has_ended_is_refused():
    game = Game(KeepsTheDead())
    game.reset()
    with pytest.raises(UsageError, match="keeps selecting 'b'"):
        for _ in range(3):
            game.step(dict.fromkeys("abc", 0))
