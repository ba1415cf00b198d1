"""Advantage estimators, as pure functions of [T, E] tensors.

`delta` is the TD error r + γ V(next) - V, in which V(next) is 0 after a termination.
`goes_on` is 1 where step t + 1 belongs to the same episode as step t, else 0.
Each estimator returns the policy's advantages, and the value target minus V.
"""

import torch
from torch import Tensor

Discount = Tensor | float


def discounted_sums(terms: Tensor, factors: Tensor) -> Tensor:
    """Returns s_t = terms_t + factors_t s_(t+1), with nothing beyond the last step."""
    sums = list(terms.unbind())
    for t, factor in reversed(list(enumerate(factors[:-1].unbind()))):
        sums[t] = sums[t].addcmul(factor, sums[t + 1])
    return torch.stack(sums)


def nstep(
    delta: Tensor, goes_on: Tensor, ratio: Tensor, gamma: Discount, lam: float
) -> tuple[Tensor, Tensor]:
    """Returns the discounted return to the rollout's end, bootstrapped there, minus V (Mnih et al. 2016)."""
    return gae(delta, goes_on, ratio, gamma, 1.0)


def gae(delta: Tensor, goes_on: Tensor, ratio: Tensor, gamma: Discount, lam: float) -> tuple[Tensor, Tensor]:
    """Returns A_t = δ_t + γλ A_(t+1) (Schulman et al. 2016, eq. 16)."""
    advantage = discounted_sums(delta, gamma * lam * goes_on)
    return advantage, advantage


def finite_gae(
    delta: Tensor, goes_on: Tensor, ratio: Tensor, gamma: Discount, lam: float
) -> tuple[Tensor, Tensor]:
    """Returns the λ-weighted mean of the 1- to k-step advantages that fit in the rollout and the episode."""
    # δ_t is in all k advantages, so it carries their total weight, 1 + λ + ... + λ^(k-1).
    total_weight = discounted_sums(torch.ones_like(delta), lam * goes_on)
    advantage = discounted_sums(total_weight * delta, gamma * lam * goes_on) / total_weight
    return advantage, advantage


def vtrace(
    delta: Tensor, goes_on: Tensor, ratio: Tensor, gamma: Discount, lam: float
) -> tuple[Tensor, Tensor]:
    """Computes V-trace with ρ̄ = c̄ = 1 and c scaled by λ (Espeholt et al. 2018, eq. 1). `ratio` is π / μ."""
    rho = ratio.clamp(max=1)
    correction = discounted_sums(rho * delta, gamma * lam * rho * goes_on)  # v_s - V(x_s)
    next_correction = torch.cat([correction[1:], torch.zeros_like(correction[:1])])
    return rho * (delta + gamma * goes_on * next_correction), correction


ESTIMATORS = {estimator.__name__: estimator for estimator in (nstep, gae, finite_gae, vtrace)}
