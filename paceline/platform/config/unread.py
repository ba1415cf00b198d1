"""The table of the settings that other settings leave without effect."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from paceline.core.algorithm import ReplayNeeds
from paceline.core.nesting import dotted
from paceline.core.settings import AUTO
from paceline.core.task import Task
from paceline.platform.config.schema import DEFAULTS, Config

REPLAY = "replay.shards replay.capacity replay.warmup replay.ratio replay.growth"
SERVERS = "actors.servers actors.max_wait"


def describe_unread(config: Config, task: Task, family_defaults: dict[str, Any]) -> list[str]:
    """Returns a sentence for each reason why settings that the user changed have no effect.

    A setting counts as changed if it lacks its usual value, since a run's own config file gives every key.
    """
    task, present = next(iter(task.members.values()), task), dotted(asdict(config))
    usual = dotted(asdict(Config(algo=type(config.algo)()))) | DEFAULTS
    usual |= (
        config.algo.defaults(task) | family_defaults | ({} if config.actors.count else {"run.steps": None})
    )
    sentences = []
    for keys, reason in _unread(config, task):
        changed = [
            key
            for key in keys.split()
            if (key in present and usual.get(key) not in (present[key], AUTO))
            or any(name.startswith(f"{key}.") for name in present)
        ]
        if changed:
            sentences.append(
                f"{', '.join(changed)} {'have' if changed[1:] else 'has'} no effect, as {reason}."
            )
    return sentences


def _unread(config: Config, task: Task) -> Iterator[tuple[str, str]]:
    """Yields the keys that this run does not read, separated by spaces, with the reason."""
    algo, actors, is_inline = config.algo, config.actors, config.runtime.name == "inline"
    offline = "actors.count=0 trains on data.path alone, until run.updates"
    rows = [
        (not isinstance(algo.buffer(), ReplayNeeds), REPLAY, f"{algo.name} keeps no replay"),
        (not actors.count, f"run.steps {REPLAY} data.share actors.inference env.training_wrappers", offline),
        (not config.data.path, "data.share", "there is no data.path"),
        (is_inline, "learner.count actors.inference", "runtime=inline runs everything in one process"),
        (actors.inference == "local", SERVERS, "actors.inference is local"),
        (config.eval.every is None, "eval.best_by", "eval.every=null makes no evaluations"),
        (not algo.encoder, "algo.encoder_kwargs", "there is no algo.encoder"),
    ]
    own = {} if ":" in algo.name else asdict(algo)  # A user's algorithm may read any of its settings.
    if own:
        rows += [
            (not task.images, "algo.convolutions", "the observations have no images"),
            (bool(task.images and algo.encoder), "algo.convolutions", "algo.encoder takes their place"),
            (not task.dimensions, "algo.initial_std", "no action is continuous"),
            (isinstance(algo.lr, list), "algo.lr_decay_steps", "algo.lr is a schedule"),
        ]
    by_value = [
        ("recurrent", None, "algo.memory_width algo.sequence_length algo.burn_in"),
        ("categorical", False, "algo.atoms algo.v_min algo.v_max"),
        ("prioritized", False, "algo.priority_exponent algo.beta_start algo.beta_steps"),
        ("noisy", True, "algo.epsilon_end algo.epsilon_steps"),
        ("noisy", False, "algo.noisy_epsilon algo.noise_sigma"),
        ("estimator", "nstep", "algo.gae_lambda"),
    ]
    for name, value, keys in by_value:
        written = "null" if value is None else str(value).lower()
        rows.append((own.get(name, AUTO) == value, keys, f"algo.{name} is {written}"))
    yield from ((keys, reason) for applies, keys, reason in rows if applies)
