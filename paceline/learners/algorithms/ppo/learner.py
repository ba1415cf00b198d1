"""PPO's update: one iteration of the paper's Algorithm 1, all its epochs included."""

from collections.abc import Iterator
from functools import reduce
from typing import Any, NamedTuple

import optree
import torch
from torch import Tensor

from paceline.core.data import Rollout, Tree, map_arrays
from paceline.core.protocols import Update
from paceline.core.recurrence import STATE
from paceline.core.task import Task
from paceline.learners.algorithms.ppo.config import PPOConfig
from paceline.learners.common.on_policy.learner import (
    ActorCriticLearner,
    averaging_weights,
    first_state,
    flatten,
)
from paceline.learners.common.optim import GRADIENT, gradients_of, minimize
from paceline.learners.common.tensors import Tensors

KL_MARGIN = 1.5
SLICE_FLOATS, LEAST_SLICE_ROWS = 1 << 18, 1024
RATE_FACTOR, LEAST_RATE, MOST_RATE = 1.5, 1e-5, 1e-2  # These are rsl_rl's.


def clipped_objective(ratio: Tensor, advantage: Tensor, clip: float) -> Tensor:
    """Returns min(r A, clip(r, 1 - ε, 1 + ε) A) for each step (eq. 7)."""
    return torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage)


def adapted_rate(rate: Tensor, kl: Tensor, desired: float) -> Tensor:
    """Returns a lower rate if the KL divergence is over twice the desired one, and a higher if under half."""
    lower = (rate / RATE_FACTOR).clamp(min=LEAST_RATE).minimum(rate)
    higher = (rate * RATE_FACTOR).clamp(max=MOST_RATE).maximum(rate)
    return lower.where(kl > 2 * desired, higher.where(kl < desired / 2, rate))


class _Samples(NamedTuple):
    """What PPO's epochs need of each step, as [L, sequences, ...]. Without memory, L is 1."""

    observation: Tensors
    action: Tensor
    log_prob: Tensor
    episode_step: Tensor
    validity: Tensor
    advantage: Tensor
    target: Tensor
    memory: Tensors
    """The state [1, sequences, ...] before each sequence, if the policy is recurrent."""


class PPOLearner(ActorCriticLearner):
    """Descends the clipped objective on shuffled minibatches of whole sequences, for several epochs."""

    _config: PPOConfig
    captures_parts = True  # A whole update may have hundreds of optimiser steps.

    def __init__(self, config: PPOConfig, task: Task, seed: int, device: str) -> None:
        super().__init__(config, task, seed, device)
        if config.desired_kl:  # As a buffer, the optimiser's own rate is saved and agreed between learners.
            self.register_buffer("adapted_lr", self.optimizer.lr)
        self.register_load_state_dict_pre_hook(PPOLearner._fit_saved_rate)

    def _fit_saved_rate(self, saved: Tensors, prefix: str, *_: Any) -> None:
        """Lets a resumed run turn `desired_kl` on or off."""
        rate = saved.pop(f"{prefix}adapted_lr", self.optimizer.lr)
        if self._config.desired_kl:
            saved[f"{prefix}adapted_lr"] = rate

    def update(self, rollout: Rollout[Tensor]) -> Update[Tensor]:
        samples = self._samples(rollout, self._all_targets(rollout))
        metrics = []
        for minibatch in (part for _ in range(self._config.epochs) for part in self._minibatches(samples)):
            metrics.append(self._step_on(minibatch))
            if self._went_too_far(metrics[-1]["kl"]):
                break
        return Update({name: torch.stack([step[name] for step in metrics]).mean() for name in metrics[0]})

    def _went_too_far(self, kl: Tensor) -> bool:
        target = self._config.target_kl
        return target is not None and bool(self.peers.average(kl.clone()) > KL_MARGIN * target)

    def _all_targets(self, rollout: Rollout[Tensor]) -> Tensors:
        if len(slices := self._slices(rollout, rollout.reward.shape)) == 1:
            return self.capture(self._targets, rollout)
        appraisals = [self.capture(self._appraisal, part) for part in slices]
        return self._targets(rollout, map_arrays(lambda *parts: torch.cat(parts, 1), *appraisals))

    @torch.no_grad()
    def _appraisal(self, rollout: Rollout[Tensor]) -> Tensors:
        return self.appraise(rollout, self.assess(rollout))

    @torch.no_grad()
    def _targets(self, rollout: Rollout[Tensor], appraisal: Tensors | None = None) -> Tensors:
        advantage, target = self.estimate_from(rollout, **appraisal or self._appraisal(rollout))
        return {"validity": self.mean_validity(flatten(rollout)), "advantage": advantage, "target": target}

    def _samples(self, rollout: Rollout[Tensor], targets: Tensors) -> _Samples:
        steps, state = flatten(rollout), first_state(rollout)
        rows = _Samples(
            steps.observation,
            steps.action,
            steps.extras["log_prob"],
            steps.episode_step,
            **targets,
            memory={},
        )
        length = 1 if state is None else len(rollout.reward)
        sequences = map_arrays(lambda tensor: tensor.unflatten(0, (length, -1)), rows)
        return sequences._replace(memory={} if state is None else {STATE: state[None]})

    def _minibatches(self, samples: _Samples) -> Iterator[_Samples]:
        count, order = self._config.minibatches, self.noise(samples.target.shape[1]).argsort()
        return _split(map_arrays(lambda tensor: tensor.index_select(1, order), samples), count)

    def _step(self, sequences: _Samples) -> Tensors:
        loss, metrics = self._loss(sequences, sequences.validity)
        metrics |= self._adapt_rate(metrics["kl"])
        return metrics | {"grad_norm": minimize(loss, self.optimizer, self.critic_optimizer)[0]}

    def _loss(self, sequences: _Samples, validity: Tensor) -> tuple[Tensor, Tensors]:
        """Returns these sequences' share of the loss and the metrics of a minibatch with that `validity`."""
        samples = map_arrays(lambda tensor: tensor.flatten(0, 1), sequences)
        current = self.model.assess(samples.observation, samples.action, samples.memory.get(STATE))
        weight = averaging_weights(samples.episode_step, validity)
        # The ratio is taken against the policy that acted, so that clipping also bounds the effect of lag.
        log_ratio = current.log_prob - samples.log_prob
        policy_loss = -weight.dot(clipped_objective(log_ratio.exp(), samples.advantage, self._config.clip))
        kl = weight.dot(log_ratio.detach().expm1() - log_ratio.detach())
        loss, metrics = self.whole_loss(policy_loss, current, samples.target, weight)
        return loss, metrics | {"kl": kl}

    def _adapt_rate(self, kl: Tensor) -> Tensors:
        if not (desired := self._config.desired_kl):
            return {}
        rate = adapted_rate(self.optimizer.lr, self.peers.average(kl.clone()), desired)
        self.optimizer.lr.copy_(rate)
        return {"lr": rate}

    def _slices(self, steps: Tree, shape: torch.Size) -> list[Tree]:
        """Splits tensors [T, E, ...] along E, so that a layer's outputs for a slice fit a CPU's cache."""
        if not self.may_slice or self.device.type != "cpu":
            return [steps]
        rows = max(LEAST_SLICE_ROWS, SLICE_FLOATS // max(self._config.hidden))
        return list(_split(steps, max(1, min(shape[1], shape.numel() // rows))))

    def _step_on(self, minibatch: _Samples) -> Tensors:
        """Takes the same step as `_step`, but adds its gradient up from slices if there are several."""
        if len(slices := self._slices(minibatch, minibatch.target.shape)) == 1:
            return self.capture(self._step, minibatch)
        validity = minibatch.validity.sum()
        shares = (self.capture(self._share_of_step, (part, validity)) for part in slices)
        return self.capture(
            self._take_step, reduce(lambda a, b: {name: a[name] + b[name] for name in a}, shares)
        )

    def _share_of_step(self, arguments: tuple[_Samples, Tensor]) -> Tensors:
        loss, metrics = self._loss(*arguments)
        gradients = gradients_of(loss, self.optimizer, self.critic_optimizer)
        return metrics | {GRADIENT: torch.cat([gradient.flatten() for gradient in gradients])}

    def _take_step(self, sums: Tensors) -> Tensors:
        metrics = {name: total.clone() for name, total in sums.items()} | self._adapt_rate(sums["kl"])
        own, critics = metrics.pop(GRADIENT).tensor_split([len(self.optimizer.flat)])
        self.critic_optimizer.step([critics])
        return metrics | {"grad_norm": self.optimizer.step([own])}


def _split(tree: Tree, count: int) -> Iterator[Tree]:
    """Splits every tensor along its second axis."""
    leaves, structure = optree.tree_flatten(tree)  # type: ignore[arg-type, var-annotated]
    parts = [tensor.tensor_split(count, 1) for tensor in leaves]
    return map(structure.unflatten, zip(*parts, strict=True))  # type: ignore[arg-type]
