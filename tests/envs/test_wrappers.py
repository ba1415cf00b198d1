import gymnasium as gym
import pytest

from paceline.core.errors import UsageError
from paceline.envs.source import find_env
from paceline.envs.wrappers import ActionMask, LifeEndsEpisode


def test_a_mask_may_come_from_a_method_and_must_come_from_somewhere():
    env = ActionMask(gym.make("CartPole-v1"))
    with pytest.raises(UsageError, match="found neither"):
        env.reset()
    env.unwrapped.action_masks = lambda: [False, True]
    for observation in (env.reset()[0], env.step(1)[0]):
        assert env.observation_space.contains(observation) and observation["action_mask"].tolist() == [0, 1]


@pytest.mark.parametrize("namespace", ["ALE", "EnvPool"])
def test_each_life_is_an_episode_and_only_the_last_restarts_the_game(namespace):
    env, lives = LifeEndsEpisode(find_env(f"{namespace}/Breakout-v5", {}).make()), []
    for episode in range(7):
        lives.append(env.reset(seed=None if episode else 0)[1]["lives"])
        while not env.step(1)[2]:  # Serve, and let the ball drop.
            pass
    assert lives == [5, 4, 3, 2, 1, 5, 4]


def test_an_environment_without_lives_is_refused():
    with pytest.raises(UsageError, match="needs info"):
        LifeEndsEpisode(gym.make("CartPole-v1")).reset()
