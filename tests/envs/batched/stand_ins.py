"""One scripted world behind each simulator's conventions. Like the real ones, it reuses all its buffers.

A copy observes 100 times its episode's number plus its step's, and is paid its action. Copies 0, 3, ...
terminate at step 2, copies 1, 4, ... time out at step 3, and copies 2, 5, ... do both at step 2.
"""

from dataclasses import dataclass
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode
from rsl_rl.env import VecEnv
from tensordict import TensorDict

SEEN, ACTED = spaces.Box(0, np.inf, (1,)), spaces.Box(-np.inf, np.inf, (1,))


class World:
    def __init__(self, num_envs):
        self.num_envs, self.kind = num_envs, torch.arange(num_envs) % 3
        self.episode, self.t = torch.full((num_envs,), -1), torch.zeros(num_envs, dtype=torch.long)
        self.seen, self.final, self.reward = (
            torch.zeros(num_envs, 1),
            torch.zeros(num_envs, 1),
            torch.zeros(num_envs),
        )
        self.terminated, self.truncated = torch.zeros((2, num_envs), dtype=torch.bool)
        self.cost, self.extras = torch.zeros(num_envs), {}

    def begin(self, rows=slice(None)):
        self.episode[rows] += 1
        self.t[rows] = self.cost[rows] = 0
        self.seen[:, 0] = 100 * self.episode + self.t

    def act(self, actions):
        """Returns the copies whose episodes have ended. It spoils the actions, as clipping in place would."""
        self.t += 1
        self.reward[:], self.cost[:], self.seen[:, 0] = actions[:, 0], self.t, 100 * self.episode + self.t
        self.terminated[:] = (self.kind != 1) & (self.t == 2)
        self.truncated[:] = (self.kind != 0) & (self.t == 2 + (self.kind == 1))
        self.final.copy_(self.seen)
        actions.zero_()
        return self.terminated | self.truncated


class Vector(World, gym.vector.VectorEnv):
    """A Gymnasium vector in any library and with any way to reset."""

    single_observation_space, single_action_space = SEEN, spaces.Box(-9, 9, (1,))

    def __init__(self, num_envs, mode="SameStep", library="torch", finals="batch"):
        super().__init__(num_envs)
        self.metadata, self.library, self.finals = {"autoreset_mode": AutoresetMode(mode)}, library, finals
        self.mode, self.waiting = mode, torch.zeros(num_envs, dtype=torch.bool)

    def shown(self, tensor):
        if self.library == "jax":
            import jax.numpy

            return jax.numpy.array(tensor.numpy())
        return tensor.numpy() if self.library == "numpy" else tensor

    def reset(self, *, seed=None, options=None):
        self.begin(torch.from_numpy(options["reset_mask"]) if options else slice(None))
        self.waiting[:] = False
        return self.shown(self.seen), {}

    def step(self, actions):
        assert type(actions) is type(self.shown(self.seen))
        ended, info = self.act(actions if self.library == "torch" else torch.tensor(np.array(actions))), {}
        if self.mode == "NextStep":
            self.begin(self.waiting)
            self.terminated[self.waiting] = self.truncated[self.waiting] = False
            self.waiting = ended & ~self.waiting
        elif self.mode == "SameStep":
            final = self.shown(self.final)
            rows = [row if has_ended else None for row, has_ended in zip(final, ended, strict=True)]
            info = {"final_obs": final if self.finals == "batch" else rows}
            info["final_info"] = {"cost": self.shown(self.cost.clone())}
            self.begin(ended)
        outcome = map(self.shown, (self.seen, self.reward, self.terminated, self.truncated))
        return *outcome, info | {"cost": self.shown(self.cost)}


class IsaacLab(World, gym.Env):
    """An environment that is N wide. Its extras keep their keys from step to step."""

    single_observation_space, single_action_space = spaces.Dict(policy=SEEN), ACTED

    def __init__(self, num_envs, compute_final_obs=False, is_finite_horizon=False):
        super().__init__(num_envs)
        self.cfg = SimpleNamespace(compute_final_obs=compute_final_obs, is_finite_horizon=is_finite_horizon)
        self.observation_space, self.action_space = self.single_observation_space, ACTED

    def reset(self, seed=None, options=None):
        self.begin()
        return {"policy": self.seen}, self.extras

    def step(self, actions):
        ended = self.act(actions)
        self.extras["cost"] = self.cost.clone()
        if ended.any():
            self.extras["log"] = {
                "Episode/steps": self.t[ended].float().mean(),
                "Episode/count": int(ended.sum()),
            }
            if self.cfg.compute_final_obs:
                self.extras["final_obs"] = {"policy": self.final.clone()}
        self.begin(ended)
        return {"policy": self.seen}, self.reward, self.terminated, self.truncated, self.extras


@dataclass
class OwnBox:
    shape: tuple
    dtype: str = "float32"
    low: float = -np.inf
    high: float = np.inf


class Mjlab(World):
    """No Gymnasium class at all. Without `auto_reset`, it must be told which copies to reset."""

    single_observation_space, single_action_space = (
        SimpleNamespace(spaces={"actor": OwnBox((1,))}),
        OwnBox((1,)),
    )

    def __init__(self, num_envs, auto_reset=True):
        super().__init__(num_envs)
        self.cfg = SimpleNamespace(auto_reset=auto_reset)

    def reset(self, *, seed=None, env_ids=None, options=None):
        rows = slice(None) if env_ids is None else env_ids
        self.extras["log"] = {"Episode/steps": self.t[rows].float().mean()}
        self.begin(rows)
        return {"actor": self.seen}, self.extras

    def step(self, actions):
        ended = self.act(actions)
        self.extras.update(log={}, cost=self.cost.clone() if self.cfg.auto_reset else self.cost)
        if self.cfg.auto_reset and ended.any():
            self.reset(env_ids=ended)
        return {"actor": self.seen}, self.reward, self.terminated, self.truncated, self.extras


class BareManiSkill(World, gym.Env):
    """It never resets by itself."""

    __module__ = "mani_skill.envs.sapien_env"
    single_observation_space, single_action_space = SEEN, spaces.Box(-9, 9, (1,))

    def reset(self, seed=None, options=None):
        self.begin((options or {}).get("env_idx", slice(None)))
        return self.seen, {"cost": self.cost}

    def step(self, actions):
        self.act(actions)
        return self.seen, self.reward, self.terminated, self.truncated, {"cost": self.cost}


class ManiSkillVector(World, gym.vector.VectorEnv):
    """It declares no mode of resetting, and gives a whole batch of finals only when some episode ends."""

    single_observation_space, single_action_space = SEEN, spaces.Box(-9, 9, (1,))

    def reset(self, *, seed=None, options=None):
        self.begin()
        return self.seen, {}

    def step(self, actions):
        ended, info = self.act(actions), {"cost": self.cost}
        if ended.any():
            info |= {"final_observation": self.final, "final_info": {"cost": self.cost.clone()}}
            info |= {"_final_observation": ended, "_final_info": ended}
            self.begin(ended)
        return self.seen, self.reward, self.terminated, self.truncated, info


class RslRl(World, VecEnv):
    """rsl_rl's own base class, which has no reset. `time_outs` goes stale, as in legged_gym."""

    num_actions, device = 1, "cpu"

    def __init__(self, num_envs, final_obs=False):
        super().__init__(num_envs)
        self.final_obs = final_obs
        self.begin()

    def get_observations(self):
        return TensorDict({"policy": self.seen}, [self.num_envs])

    def step(self, actions):
        ended = self.act(actions)
        self.extras["cost"] = self.cost.clone()
        if ended.any():
            self.extras["time_outs"] = self.truncated & ~self.terminated
            if self.final_obs:
                self.extras["final_obs"] = TensorDict({"policy": self.final}, [self.num_envs])
        self.begin(ended)
        return self.get_observations(), self.reward, ended.long(), self.extras


class Signs(VecEnv):
    """Pays 1 for an action beyond ±1 on the cue's side, in each of four steps. Torch draws the cues."""

    num_actions, device, max_episode_length = 1, "cpu", 4

    def __init__(self, num_envs, pay=1.0):
        self.num_envs, self.pay = num_envs, pay
        self.episode_length_buf, self.cue = torch.zeros(num_envs, dtype=torch.long), torch.zeros(num_envs, 1)
        self.cue.bernoulli_(0.5).sub_(0.5)

    def get_observations(self):
        return TensorDict({"policy": self.cue}, [self.num_envs])

    def step(self, actions):
        reward = self.pay * (actions * self.cue > 0.5)[:, 0]
        self.cue.bernoulli_(0.5).sub_(0.5)
        self.episode_length_buf += 1
        ended = self.episode_length_buf >= self.max_episode_length
        self.episode_length_buf[ended] = 0
        return self.get_observations(), reward, ended, {"time_outs": ended}
