"""Our convolutions, and a user's encoder."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete
from torch import nn
from torch.nn.functional import conv2d

from paceline.core.data import concatenate
from paceline.core.naming import name_of
from paceline.core.protocols import Explorer
from paceline.core.task import JOINT, VECTOR, Field, Part, Task
from paceline.envs.spaces import Codec
from paceline.learners.common.encoders import Encoder
from paceline.learners.common.inputs import Inputs
from paceline.learners.common.learner import next_update
from paceline.learners.common.tensors import to_tensors
from tests.support.learning import CONTINUOUS, assert_close, policy_of, ppo, random_batch, td3


@pytest.mark.parametrize(
    ("shape", "stack", "strides", "width"),
    [
        ((1, 84, 84), 4, [4, 2, 1], 3136),
        ((3, 36, 52), 1, [4, 2, 1], 64 * 1 * 3),
        ((4, 10, 10), 1, [1], 1024),
        ((1, 35, 5), 2, [1], 16 * 33 * 3),
    ],
    ids=["Atari", "smallest screen", "MinAtar", "narrow grid"],
)
def test_scaled_pixels_go_through_the_papers_convolutions_and_join_the_vector(shape, stack, strides, width):
    task = Task({"image0": Field(shape, "uint8", 1 / 255), "vector": Field((3,), "float32")}, 2, True, stack)
    generator, encoder = torch.Generator().manual_seed(0), Encoder(td3(), task)
    pixels = torch.randint(256, (2, *task.stacked_shape("image0")), dtype=torch.uint8, generator=generator)
    vector = torch.randn(2, 3 * stack, generator=generator)
    x, parameters = pixels / 255, encoder.parameters()
    for stride in strides:
        x = conv2d(x, next(parameters), next(parameters), stride).relu()

    features = encoder(Inputs(task, normalize=False)({"image0": pixels, "vector": vector}))
    assert features.shape[1] == encoder.width == width + 3 * stack
    assert_close(features, torch.cat([x.flatten(1), vector], 1))


def test_data_efficient_rainbows_convolutions_give_its_576_features():
    task = Task({"image0": Field((1, 84, 84), "uint8")}, 2, True, 4)
    assert Encoder(td3(convolutions=[[32, 5, 5], [64, 5, 5]]), task).width == 576


class Spy(nn.Module):
    def __init__(self, shapes):
        super().__init__()
        self.shapes = shapes

    def forward(self, parts):
        self.seen = parts
        return parts["door"]


def test_a_users_encoder_gets_each_part_under_its_own_name_with_frames_oldest_first():
    space = Dict(eye=Box(0, 255, (5, 6, 3), np.uint8), door=Discrete(3), arm=Dict(joints=Box(-9, 9, (2, 2))))
    codec = Codec(space, Discrete(2))
    space.seed(0)
    old, new = space.sample() | {"door": 2}, space.sample() | {"door": 0}
    stacked = concatenate([codec.encode_each([codec.split(frame)]) for frame in (old, new)], axis=1)
    encoder = Encoder(td3(encoder=name_of(Spy)), codec.task(2))
    encoder(Inputs(codec.task(2), normalize=False)(to_tensors(stacked)))
    spy = encoder.custom.module
    assert spy.shapes == {"eye": (6, 5, 6), "door": (6,), "arm.joints": (4, 2)}
    assert spy.seen["door"].tolist() == [[0, 0, 1, 1, 0, 0]]
    np.testing.assert_equal(spy.seen["arm.joints"][0].numpy(), [*old["arm"]["joints"], *new["arm"]["joints"]])
    np.testing.assert_allclose(spy.seen["eye"][0, 3:], new["eye"].transpose(2, 0, 1) / 255, rtol=1e-6)


class Awkward(nn.Module):
    def __init__(self, shapes):
        super().__init__()
        self.frozen, self.unused = nn.Linear(4, 4).requires_grad_(False), nn.Linear(1, 1)
        self.layers = nn.Sequential(nn.LazyLinear(5), nn.BatchNorm1d(5), nn.Dropout(0.5))

    def forward(self, parts):
        return self.layers(self.frozen(parts["observation"]))


def test_frozen_unused_and_stateful_layers_behave_as_their_author_expects():
    config = td3(encoder=name_of(Awkward))
    task = replace(CONTINUOUS, parts={"observation": Part("vector", (4,))})
    learner = config.make_learner(task, 0, "cpu")
    online, target = (
        net.encoder.custom.module for net in (learner.model.actor, learner.target_actor.network)
    )
    frozen, trained = online.frozen.weight.clone(), online.layers[0].weight.clone()
    for seed in range(2):
        next_update(learner, to_tensors(random_batch(task, seed)))
    assert online.frozen.weight.equal(frozen) and not online.layers[0].weight.equal(trained)
    assert target.layers[1].running_mean.any()
    assert target.layers[1].running_mean.equal(online.layers[1].running_mean)
    policy, observation = policy_of(config, task, learner), random_batch(task, 0, size=1).observation
    np.testing.assert_equal(policy.act(observation), policy.act(observation))


def test_an_on_policy_learner_runs_dropout_as_its_actors_do():
    task = replace(CONTINUOUS, parts={"observation": Part("vector", (4,))})
    config, observation = ppo(encoder=name_of(Awkward)), random_batch(task, 0, size=9).observation
    learner = config.make_learner(task, 0, "cpu")
    explorer = Explorer(np.random.default_rng(0), np.zeros(9))
    action, extras = policy_of(config, task, learner).explore(observation, explorer)
    now = learner.model.assess(to_tensors(observation), to_tensors(action))
    np.testing.assert_allclose(now.log_prob.detach(), extras["log_prob"], rtol=1e-5)


def test_bfloat16_stays_inside_the_encoder():
    task = Task({"image0": Field((1, 8, 8), "float32")}, 2, True)
    encoder, inputs = Encoder(td3(), task), {"image0": torch.linspace(0, 1, 64).view(1, 1, 8, 8)}
    exact, encoder.bf16 = encoder(inputs), True
    rough = encoder(inputs)
    assert rough.dtype == torch.float32 and not rough.equal(exact)
    torch.testing.assert_close(rough, exact, atol=0.02, rtol=0)


def test_a_field_for_critics_reaches_them_and_never_the_policy():
    task = replace(CONTINUOUS, fields=CONTINUOUS.fields | {JOINT: Field((3,), "float32")})
    config = td3(normalize_observations=True)
    learner, batch = config.make_learner(task, 0, "cpu"), to_tensors(random_batch(task, 0))
    inputs = learner.model.inputs(batch.observation)
    assert learner.critics.encoder(inputs).equal(torch.cat([inputs[VECTOR], inputs[JOINT]], 1))
    assert learner.model.actor.encoder(inputs).equal(inputs[VECTOR])
    deployed = policy_of(config, task, learner).act({VECTOR: batch.observation[VECTOR].numpy()})
    np.testing.assert_equal(deployed, learner.model.actor(inputs).detach().numpy())
