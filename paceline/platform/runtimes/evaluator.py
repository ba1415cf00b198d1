"""Plays a run's evaluations, on any runtime and on a hub."""

import math
import random
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from paceline.core.data import Weights
from paceline.core.errors import UsageError
from paceline.core.reports import Played, Playing, Starts
from paceline.envs.video import RecordFirstEpisode, rendering_arguments
from paceline.platform.config.extras import require_extra
from paceline.platform.runtimes.called import CalledEvaluator
from paceline.platform.runtimes.factories import EvaluationFactory


def check_video(factory: EvaluationFactory, env_id: str) -> None:
    """Raises `UsageError` if `wandb.video` is set and no video can be recorded."""
    if factory.records_video:
        require_extra("video", "imageio_ffmpeg", "wandb.video")
        try:
            with factory.make_envs(1, **rendering_arguments())[0] as env:
                can_render = "rgb_array" in env.metadata.get("render_modes", ())
        except (TypeError, UsageError):
            can_render = False
        if not can_render:
            raise UsageError(
                f"{env_id} cannot be made with render_mode='rgb_array', so it cannot be filmed. "
                "Set wandb.video=false."
            )


class GlobalGenerators:
    """States for Python's and NumPy's global generators, from which many environments draw their starts."""

    def __init__(self, seed: int, with_torch: bool = False) -> None:
        """`with_torch` adds torch's generators, which a batched simulator's reset may seed."""
        self._states = random.Random(seed).getstate(), np.random.RandomState(seed).get_state()
        self._torch_states: list[tuple[Any, Any]] = []
        if with_torch:
            import torch

            generators = [torch.default_generator, *torch.cuda.default_generators]
            self._torch_states = [
                (own, own.clone_state().manual_seed(seed).get_state()) for own in generators
            ]

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Puts these states in place for the block, so that training's own streams are left as they were."""
        self._swap()
        try:
            yield
        finally:
            self._swap()

    def _swap(self) -> None:
        (python, numpy), self._states = self._states, (random.getstate(), np.random.get_state())
        random.setstate(python)
        np.random.set_state(numpy)
        for number, (generator, state) in enumerate(self._torch_states):
            self._torch_states[number] = generator, generator.get_state()
            generator.set_state(state)


class Evaluator:
    """Keeps the evaluation environments, and plays one evaluation on them at a time."""

    def __init__(self, factory: EvaluationFactory) -> None:
        self._factory, self._cleanup = factory, ExitStack()
        self._records_video, self._episodes = factory.records_video, factory.settings.episodes
        # A batched simulator often draws from the global generators, or seeds them, as it is built.
        with GlobalGenerators(0, with_torch=True).in_use() if factory.source.batched else nullcontext():
            envs = factory.make_envs(self._episodes, **(rendering_arguments() if self._records_video else {}))
        self._envs = [self._cleanup.enter_context(env) for env in envs]
        self._randomized: list[gym.Env] = []
        self._recorder: RecordFirstEpisode | None = None
        if self._records_video:
            self._video_path = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory()), "film.mp4")

    def begin(self, weights: Weights | None, starts: Starts) -> None:
        """Begins an evaluation in place of any under way. With no weights, the policy acts at random."""
        self._stop_recording()
        seed, episodes = starts.seed, starts.episodes or self._episodes
        if (randomized := starts.randomized and self._factory.ranges) and not self._randomized:
            made = self._factory.randomized().make_envs(self._episodes)
            self._randomized = [self._cleanup.enter_context(env) for env in made]
        envs = (self._randomized if randomized else self._envs)[:episodes]
        if self._records_video and weights and not starts.episodes:
            envs[0] = self._recorder = RecordFirstEpisode(envs[0], self._video_path)
        self._generators = GlobalGenerators(seed, with_torch=bool(self._factory.source.batched))
        with self._generators.in_use():
            self._evaluation = self._factory.make_evaluation(envs, weights, episodes, seed)

    @property
    def progress(self) -> Playing:
        return self._evaluation.progress

    def play(self, seconds: float = math.inf) -> Played | None:
        """Returns None if `seconds` pass before the last episode ends. Call it again to go on."""
        with self._generators.in_use():
            episodes = self._evaluation.play(seconds)
        if episodes is None:
            return None
        video = self._video_path.read_bytes() if self._stop_recording() else None
        return Played(episodes, video, next(iter(self._evaluation.faults), None))

    def close(self) -> None:
        self._stop_recording()
        self._cleanup.close()

    def _stop_recording(self) -> bool:
        """Returns whether a video was being recorded."""
        recorder, self._recorder = self._recorder, None
        if recorder:
            recorder.finish()
        return recorder is not None


def evaluator_for(factory: EvaluationFactory) -> Evaluator | CalledEvaluator:
    return CalledEvaluator(factory, factory.gateway) if factory.gateway else Evaluator(factory)
