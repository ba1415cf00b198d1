"""Sample Factory with one pass over each batch, which is A3C's work."""

import tempfile
import time
from typing import Any

import gymnasium as gym
from sample_factory.algo.runners.runner import AlgoObserver
from sample_factory.cfg.arguments import parse_full_cfg, parse_sf_args
from sample_factory.envs.env_utils import register_env
from sample_factory.model.actor_critic import create_actor_critic
from sample_factory.train import make_runner
from timing import serve

SETTLE_SECONDS = 1


def make_env(name: str, *_: Any, **__: Any) -> gym.Env:
    return gym.make(name)


class Stopwatch(AlgoObserver):
    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.marks: list[tuple[float, int]] = []

    def on_training_step(self, runner: Any, iteration: int) -> None:
        self.marks.append((time.perf_counter(), runner.env_steps.get(0, 0)))
        if self.marks[-1][0] - self.marks[0][0] > self.seconds + SETTLE_SECONDS:
            runner.cfg.train_for_env_steps = 0


def measure(work: dict[str, Any], tuning: list[str], seconds: float) -> dict[str, float]:
    register_env(work["env"], make_env)
    with tempfile.TemporaryDirectory() as folder:
        flags = [f"--env={work['env']}", f"--train_dir={folder}", f"--batch_size={work['batch']}", *tuning]
        flags += ["--encoder_mlp_layers", *map(str, work["hidden"]), "--nonlinearity=relu", "--device=cpu"]
        flags += ["--use_rnn=False", "--recurrence=1", "--actor_critic_share_weights=False", "--num_epochs=1"]
        flags += [
            "--normalize_input=False",
            "--normalize_returns=False",
            "--decorrelate_envs_on_one_worker=False",
        ]
        config, runner = make_runner(parse_full_cfg(parse_sf_args(argv=flags)[0], flags))
        runner.register_observer(stopwatch := Stopwatch(seconds))
        runner.init()
        runner.run()
    marks = [mark for mark in stopwatch.marks if mark[0] >= stopwatch.marks[0][0] + SETTLE_SECONDS]
    model = create_actor_critic(config, runner.env_info.obs_space, runner.env_info.action_space)
    rate = (marks[-1][1] - marks[0][1]) / (marks[-1][0] - marks[0][0])
    return {"rate": rate, "ratio": 1, "parameters": sum(p.numel() for p in model.parameters())}


if __name__ == "__main__":
    serve(measure)
