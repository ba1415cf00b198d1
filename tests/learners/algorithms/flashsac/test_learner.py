"""FlashSAC's targets and unit of rewards by hand, and whole updates against a plain implementation."""

import math

import pytest
import torch
from torch.nn import functional

from paceline.core.task import VECTOR, Field, Part, Task
from paceline.learners.algorithms.flashsac.returns import AtomScale, largest_return, target_distribution
from paceline.learners.common.learner import next_update
from paceline.learners.common.tensors import to_tensors
from paceline.platform.training.matched_inputs import matched_inputs
from tests.support.learning import CONTINUOUS, assert_close, descend, flashsac, parameters_of, random_batch


def test_the_target_moves_the_whole_distribution_of_the_lower_critic():
    low, high = [0.5, 0.1, 0.4], [0.2, 0.6, 0.2]  # Their means are -0.1 and 0.
    logits = torch.tensor([[low, high, low, low], [high, low, high, high]]).log()
    reward, discount, bonus = torch.tensor([[0, 0.25, 0.3, 1], [1, 0.5, 0, 1], [0, 0.5, 9, 0]])
    expected = [
        low,
        [0, 0.5 + 0.05, 0.05 + 0.4],  # The atoms move to 0, 0.5 and 1.
        [0, 0.7, 0.3],  # After the end, only the reward counts.
        [0, 0.5, 0.5],  # What lies beyond the last atom stays on it.
    ]
    atoms = torch.tensor([-1.0, 0, 1])
    assert_close(target_distribution(logits, reward, discount, bonus, atoms), torch.tensor(expected))


@pytest.mark.parametrize(
    ("reward", "discount", "expected"),
    [
        ([-2] * 4, [0.9] * 4, 2 / 0.1 + 2),
        ([8] + [0] * 15, [0.9] * 16, 2 * 2 / 0.1 + 8),
        ([1, 1, 1, 50], [0.9, 0.9, 0.9, 0], 1 / 0.1 + 50),
        ([1, 1], [1, 0], 1 / 0.05 + 1),  # Episodes of two steps may come to last twenty.
        ([3, -4], [0, 0], 4),
    ],
    ids=["steady", "sparse", "paid at the end", "short episodes", "single steps"],
)
def test_the_largest_return_by_hand(reward, discount, expected):
    found = largest_return(*torch.tensor([reward, discount], dtype=torch.float32))
    assert float(found) == pytest.approx(expected)


def test_the_unit_waits_for_a_reward_and_then_only_grows():
    scale, units = AtomScale(True), []
    for reward in (0, 1e-3, 20, 5, math.nan):
        scale.widen(torch.tensor([reward], dtype=torch.float32), torch.zeros(1))
        units.append(float(scale.unit))
    assert units == pytest.approx([1, 2e-4, 4, 4, 4])


class Plain:
    """One network of the recipe, written with torch's own layers on copies of our first weights."""

    def __init__(self, network, which=()):
        self.weights = {
            n: p.detach()[which].clone().requires_grad_() for n, p in parameters_of(network).items()
        }
        self.statistics = {}

    def norm(self, name, x, training):
        mean, variance = self.statistics.setdefault(name, (torch.zeros(x.shape[1]), torch.ones(x.shape[1])))
        gain, shift = self.weights[f"{name}.gain"][0], self.weights[f"{name}.shift"][0]
        if not training:
            return functional.batch_norm(x, mean, variance, gain, shift)
        rows = x.detach()
        self.statistics[name] = 0.99 * mean + 0.01 * rows.mean(0), 0.99 * variance + 0.01 * rows.var(0, False)
        return functional.batch_norm(x, None, None, gain, shift, training=True)

    def __call__(self, x, training):
        weights = self.weights
        x = self.norm("input_norm", x, training) @ weights["blocks.0.entry.weight"]
        for block in ("blocks.0", "blocks.1"):
            inner = self.norm(f"{block}.inner_norm", x @ weights[f"{block}.widen.weight"], training).relu()
            x = (
                x
                + self.norm(f"{block}.outer_norm", inner @ weights[f"{block}.narrow.weight"], training).relu()
            )
        x = functional.rms_norm(x, x.shape[1:], weights["output_norm.gain"][0], 1e-6)
        return x @ weights["head.weight"] + weights["head.bias"]

    @torch.no_grad()
    def project(self):
        for name, tensor in self.weights.items():
            if name.endswith("weight"):
                tensor /= tensor.norm(dim=0)
            elif name.endswith("gain"):
                shift = self.weights.get(name.replace("gain", "shift"), torch.zeros_like(tensor))
                factor = math.sqrt(tensor.numel()) / torch.cat([tensor, shift]).norm()
                tensor *= factor
                shift *= factor


def sample(outputs, normal):
    mean, std = outputs[:, :2], (-10 + 6 * (1 + outputs[:, 2:].tanh())).exp()
    free = mean + std * normal
    gaussian = -0.5 * normal**2 - (std * math.sqrt(math.tau)).log()
    return free.tanh(), (gaussian + 2 * free.cosh().log()).sum(1)


@pytest.mark.parametrize("width", [8, 24], ids=["layer by layer", "first two layers joined"])
def test_updates_equal_the_recipe(width):
    learner = flashsac(hidden=[width, width]).make_learner(CONTINUOUS, 0, "cpu")
    actor = Plain(learner.model.actor.network)
    critics, targets = ([Plain(learner.critics.network, which) for which in range(2)] for _ in range(2))
    log_alpha, atoms = torch.tensor(0.01).log().requires_grad_(), torch.linspace(-5, 5, 101)
    actor_adam = torch.optim.Adam(actor.weights.values(), 0.01, eps=1e-3)
    critic_adam = torch.optim.Adam([p for critic in critics for p in critic.weights.values()], 0.01, eps=1e-3)
    alpha_adam = torch.optim.Adam([log_alpha], 0.01)
    random = torch.Generator().set_state(learner.generator.get_state())

    for step in range(1, 6):
        batch = to_tensors(random_batch(CONTINUOUS, step))
        state, following = batch.observation["vector"], batch.next_observation["vector"]
        if step % 2 == 0:
            outputs = actor(torch.cat([state, following]), True)[:16]
            action, log_prob = sample(outputs, torch.randn(16, 2, generator=random))
            values = [critic(torch.cat([state, action], 1), False).softmax(1) @ atoms for critic in critics]
            descend(actor_adam, (log_alpha.exp().detach() * log_prob - torch.minimum(*values)).mean())
            actor.project()
            descend(alpha_adam, log_alpha.exp() * (-log_prob.detach().mean() + 2 * 0.47818))
        with torch.no_grad():
            action, log_prob = sample(actor(following, False), torch.randn(16, 2, generator=random))
            rows = torch.cat([torch.cat([state, batch.action], 1), torch.cat([following, action], 1)])
            both = torch.stack([target(rows, True)[16:].softmax(1) for target in targets])
            lower = both[(both @ atoms).argmin(0), range(16)]
            moved = batch.reward[:, None] + batch.discount[:, None] * (
                atoms - log_alpha.exp() * log_prob[:, None]
            )
            nearness = (1 - (moved.clamp(-5, 5)[:, :, None] - atoms).abs() / 0.1).clamp(min=0)
            wanted = (lower[:, :, None] * nearness).sum(1)
        errors = [functional.cross_entropy(c(rows, True)[:16], wanted, reduction="none") for c in critics]
        loss = (batch.weight * sum(errors)).mean() / 2
        descend(critic_adam, loss)
        for critic, target in zip(critics, targets, strict=True):
            critic.project()
            for name, tensor in target.weights.items():
                tensor.data.lerp_(critic.weights[name].data, 0.3)
        assert_close(next_update(learner, batch).metrics["critic_loss"], loss.detach())

    assert_close(learner.temperature["log"], log_alpha)
    for ours, plain, which in [
        (learner.model.actor.network, actor, ()),
        *((learner.critics.network, critics[i], i) for i in range(2)),
        *((learner.target_critics.network.network, targets[i], i) for i in range(2)),
    ]:
        assert_close({name: p[which] for name, p in ours.named_parameters()}, plain.weights)
        for name, expected in plain.statistics.items() if plain not in targets else ():
            assert_close(tuple(own[which][0] for own in ours.get_submodule(name).statistics), expected)


def test_weights_start_projected():
    learner = flashsac().make_learner(CONTINUOUS, 0, "cpu")
    lengths = [p.norm(dim=-2).flatten() for name, p in learner.named_parameters() if name.endswith("weight")]
    assert_close(torch.cat(lengths), torch.ones(sum(map(len, lengths))))


def test_a_part_that_is_new_to_a_warm_start_has_no_effect_at_first_and_can_be_learned():
    def task_with(*names):
        parts = {name: Part(VECTOR, (2,), 2 * place) for place, name in enumerate(names)}
        return Task({VECTOR: Field((2 * len(names),), "float32")}, 2, False, parts=parts)

    config, old, new = flashsac(), task_with("a"), task_with("a", "b")
    before, after = (config.make_learner(task, seed, "cpu") for seed, task in enumerate((old, new)))
    after.load_shared(matched_inputs(before.shared_arrays(), old, after.shared_arrays(), new, config))
    batch = to_tensors(random_batch(new, 0))
    seen = batch.observation[VECTOR]
    assert_close(after.model.actor([{VECTOR: seen}]), before.model.actor([{VECTOR: seen[:, :2]}]))
    for _ in range(2):
        next_update(after, batch)
    assert after.model.actor.network.blocks[0].entry.weight[2:].all()
