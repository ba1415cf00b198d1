"""Each advantage estimator as a brute-force sum, straight from its definition."""

import math

import torch


def brute_force(name, rollout, value, next_value, ratio, gamma, lam):
    """Returns advantages and value targets [T, E], which are zero in rows that are no transition."""
    advantages, targets = torch.zeros(2, *value.shape)
    bootstrap = torch.where(rollout.terminated, 0, next_value)
    columns = [array.T.tolist() for array in (rollout.reward, value, bootstrap, ratio.clamp(max=1))]
    valid, ended = rollout.episode_step >= 0, rollout.terminated | rollout.truncated
    for t, env in valid.nonzero().tolist():
        end = t + 1
        while end < len(value) and valid[end, env] and not ended[end - 1, env]:
            end += 1
        ahead = [column[env][t:end] for column in columns]
        advantages[t, env], targets[t, env] = _first_step(name, *ahead, gamma, lam)
    return advantages, targets


def _first_step(name, r, v, v_next, rho, gamma, lam):
    """Each list runs from this step to the end of its episode or rollout."""
    k = len(r)
    delta = [r[i] + gamma * v_next[i] - v[i] for i in range(k)]

    def n_step(n):
        return sum(gamma**i * r[i] for i in range(n)) + gamma**n * v_next[n - 1] - v[0]

    def v_trace(s):
        terms = (
            gamma ** (t - s) * math.prod(lam * c for c in rho[s:t]) * rho[t] * delta[t] for t in range(s, k)
        )
        return v[s] + sum(terms)

    if name == "vtrace":
        return rho[0] * (r[0] + gamma * (v_trace(1) if k > 1 else v_next[0]) - v[0]), v_trace(0)
    advantage = {
        "nstep": n_step(k),
        "gae": sum((gamma * lam) ** i * delta[i] for i in range(k)),
        "finite_gae": sum(lam**i * n_step(i + 1) for i in range(k)) / sum(lam**i for i in range(k)),
    }[name]
    return advantage, advantage + v[0]


def chained(rollout):
    """Makes each step of an episode lead to the next row's observation, as in a real rollout."""
    goes_on = ~(rollout.terminated | rollout.truncated)[:-1] & (rollout.episode_step[1:] >= 0)
    rollout.next_observation["vector"][:-1][goes_on] = rollout.observation["vector"][1:][goes_on]
    return rollout
