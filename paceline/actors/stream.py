"""Steps a vector of environments, stacking frames, dropping steps with NaNs and counting episodes."""

from collections.abc import Sequence

import numpy as np

from paceline.actors.acting import LARGEST, describe_previous, observe
from paceline.actors.step_checks import beyond_bounds, zero_unusable
from paceline.actors.turns import WAITING, Move, OpenMoves
from paceline.core.data import Observations, Rollout, State
from paceline.core.errors import RunError
from paceline.core.reports import Episode
from paceline.core.task import PREVIOUS, Field
from paceline.envs.statistics import Statistics
from paceline.envs.unshaped import shaping_of
from paceline.envs.vector import Envs, LoopedEnvs, Step

MAX_FAULTS_IN_A_ROW = 50


class StepStream:
    """Turns the steps of a vector of environments into the rows of a rollout."""

    def __init__(
        self,
        envs: Envs,
        seeds: Sequence[int],
        frame_stack: int,
        name: str,
        saturating: bool = False,
        previous: Field | None = None,
    ) -> None:
        """`saturating` says that the policy can take an infinite observation, where the space allows one.

        `previous` is the task's field for the previous action and reward, if it has one.
        """
        self.envs = envs
        self.size = len(seeds)
        self.episodes: list[tuple[int, Episode]] = []
        """The finished episodes, each with its environment's index. The caller reads and clears this."""
        self.warnings: dict[str, str] = {}
        """A message for each kind of trouble, by topic. The caller reads and clears this."""
        self.faults: list[str] = []
        """A message for each dropped step. The caller reads and clears this."""
        self.moves = OpenMoves()
        self._name = name
        self._frame_stack = frame_stack
        self._bounds = envs.codec.bounds()
        self._saturating = self._bounds if saturating else None
        looped = envs.envs if previous and isinstance(envs, LoopedEnvs) else []
        self._shapings = [shaping for env in looped if (shaping := shaping_of(env))]
        first = envs.reset(seeds)
        self._broken = zero_unusable(first, self._saturating)
        if previous:
            first[PREVIOUS] = np.zeros((self.size, *previous.shape), previous.dtype)
        self.observation = {
            key: np.concatenate([frame] * frame_stack, axis=1) for key, frame in first.items()
        }
        self._scores = np.zeros(len(seeds))
        self._lengths = np.zeros(len(seeds), np.int64)
        self._episode_step = np.zeros(len(seeds), np.int64)
        self._faults_in_a_row = np.zeros(len(seeds), np.int64)

    @property
    def first(self) -> np.ndarray:
        """Whether each present observation begins an episode, or follows a dropped step."""
        return self._episode_step == 0

    def step(self, action: np.ndarray, extras: Observations) -> Rollout[np.ndarray]:
        """Takes one step and returns it as a row of a rollout, whose arrays start with [E]."""
        step = self.envs.step(action, self._broken)
        chosen = Move(self.observation, action, extras, self._episode_step)
        observation, action, extras, steps_taken = self.moves.recall(chosen, step.waiting)
        invalid = step.resetting | self._find_faults(step)
        reward = np.where(invalid, 0.0, step.reward)
        episode_step = np.where(~invalid & self.envs.trained, steps_taken, -1)
        if step.dropped is not None:
            episode_step[step.dropped] = -1
        if step.waiting is not None:
            episode_step[step.waiting] = WAITING
        # After a dropped step the stream starts afresh, so no stack or return reaches across it.
        ended = step.terminated | step.truncated
        starting = ended | invalid
        self._episode_step = steps_taken + 1

        before, previous = observation if self._frame_stack > 1 else {}, None
        if PREVIOUS in observation:
            previous = describe_previous(action, self._as_deployed(reward, invalid))
        self.observation = reached = observe(step.reached, previous, before, None)
        if np.count_nonzero(starting):
            self._episode_step[starting] = 0
            self.observation = observe(step.observation, previous, before, starting)

        if step.episodes is None:
            self._count_episodes(step, reward, ended)
        else:
            self.episodes += step.episodes
        if step.costs is not None:
            reward = np.column_stack([reward, np.where(invalid[:, None], 0.0, step.costs)])
        return Rollout(
            observation, action, extras, reward, reached, step.terminated, step.truncated, episode_step
        )

    def _as_deployed(self, reward: np.ndarray, invalid: np.ndarray) -> np.ndarray:
        """Returns the rewards without the shaping of training, which a deployed policy would not be given."""
        unshaped = [shaping.unshaped_reward for shaping in self._shapings]
        return np.where(invalid, np.nan, unshaped) if unshaped else reward

    def _count_episodes(self, step: Step, reward: np.ndarray, ended: np.ndarray) -> None:
        self._scores += reward
        self._lengths += ~step.resetting
        for i in (ended | step.resetting).nonzero()[0].tolist():
            # An episode that is abandoned for a NaN still counts, or an evaluation could wait for ever.
            if (ended[i] or self._lengths[i]) and (step.unscored is None or not step.unscored[i]):
                stats = self._episode_stats(step.stats[i]) if i in step.stats else {}
                self.episodes.append((i, Episode(float(self._scores[i]), int(self._lengths[i]), stats)))
            self._scores[i] = self._lengths[i] = 0

    def check_bounds(self, rollout: Rollout[np.ndarray]) -> None:
        """Warns of floats outside the observation space. Bytes seldom are, and are too many to check."""
        self.envs.codec.check_rounding()
        valid = rollout.episode_step >= 0
        floats = {
            name: stacks[valid]
            for name, stacks in rollout.observation.items()
            if stacks.dtype.kind == "f" and name != PREVIOUS
        }
        if valid.any() and (example := beyond_bounds(floats, self._bounds)):
            self.warnings["bounds"] = (
                f"the environment observed {example}. Such values are used as they are; "
                "check that its observation_space is right"
            )

    def _episode_stats(self, stats: Statistics) -> dict[str, float]:
        numbers, others = stats
        if others:
            self.warnings["stats"] = (
                f"the environment's info should give single, finite numbers, so {', '.join(others)} is left "
                "out of its statistics"
            )
        return numbers

    def state(self) -> State:
        counters = {"scores": self._scores, "lengths": self._lengths, "episode_step": self._episode_step}
        copies = {key: array.copy() for key, array in counters.items()}
        return {"observation": self.observation, **copies, **self.moves.state()}

    def restore(self, state: State) -> None:
        self.observation, self._episode_step = state["observation"], state["episode_step"]
        self._scores, self._lengths = state["scores"].copy(), state["lengths"].copy()
        self.moves.restore(state)

    def _find_faults(self, step: Step) -> np.ndarray:
        """Reports the steps that hold a NaN or an infinity, and returns their mask.

        Raises `RunError` if an environment gives too many of them in a row.
        """
        # Nothing is bootstrapped from the observation that ends an episode, so it may be anything.
        bad_reached = zero_unusable(step.reached, self._saturating) & ~step.terminated
        bad_observation = self._broken | bad_reached
        if step.observation is step.reached:
            self._broken = bad_reached
        else:
            reset = step.terminated | step.truncated
            self._broken = zero_unusable(step.observation, self._saturating) | (bad_reached & ~reset)
        bad = bad_observation | ~(np.abs(step.reward) <= LARGEST)
        self._faults_in_a_row = np.where(bad | step.resetting, self._faults_in_a_row + bad, 0)
        for i in (bad & (bad_reached | ~step.resetting)).nonzero()[0]:
            kind = "observation" if bad_observation[i] else "reward"
            source = f"environment {i} of {self._name} gave a NaN or infinite {kind}"
            if self._faults_in_a_row[i] >= MAX_FAULTS_IN_A_ROW:
                raise RunError(f"{source} {MAX_FAULTS_IN_A_ROW} steps in a row. Fix the environment.")
            self.faults.append(f"{source}; the step was dropped")
        return bad
