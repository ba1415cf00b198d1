"""Plays every script of the quiz as a user's program would: with `paceline.load`, and with the ONNX file."""

import numpy as np
import onnxruntime

import paceline
from paceline.platform.cli import main
from tests.pairs.quiz import SCRIPTS, Quiz, ShowInfo


def seats(settings):
    """Returns the name of each policy, or None for a lone one, with the quiz that it is to play."""
    options = {
        key: settings.get(f"env.kwargs.{key}", False) for key in ("clues", "continuous", "masked", "leaky")
    }
    if settings.get("env.kwargs.rivals"):
        return {"first": Quiz(**options), "second": Quiz(**options, contrary=True)}
    return {None: ShowInfo(Quiz(**options)) if "env.wrappers" in settings else Quiz(**options)}


def returns_of(agent, quiz):
    returns = []
    for script in range(SCRIPTS):
        (observation, _), rewards, ended = quiz.reset(options={"script": script}), [None], False
        agent.reset()
        while not ended:
            if isinstance(observation, dict):
                observation.pop("privileged_state", None)  # A deployed policy must do without it.
            observation, reward, ended, _, _ = quiz.step(agent.act(observation, reward=rewards[-1]))
            rewards.append(reward)
        returns.append(sum(rewards[1:]))
    return returns


def loaded(settings, policy):
    return paceline.load(settings["run.dir"], policy=policy)


def exported(settings, policy):
    file, choice = f"{policy or 'policy'}.onnx", ["--policy", policy] if policy else []
    assert main(["export", settings["run.dir"], *choice, "--out", file]) == 0
    return OnnxAgent(file, settings.get("env.frame_stack", 1))


class OnnxAgent:
    """Keeps the frames and the state for an ONNX file, as the docs say to."""

    def __init__(self, file, frame_stack):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session, self.frame_stack = onnxruntime.InferenceSession(file, options), frame_stack
        self.shapes = {given.name: given.shape for given in self.session.get_inputs()}

    def reset(self):
        self.frames = []
        self.state = np.zeros((1, self.shapes["state"][1]), np.float32) if "state" in self.shapes else None

    def act(self, observation, reward):
        parts = observation.items() if isinstance(observation, dict) else [("", observation)]
        frame = {f"observation.{key}".rstrip("."): part for key, part in parts}
        self.frames = [*(self.frames or [frame] * self.frame_stack)[1:], frame]
        stacks = {name: np.stack([seen[name] for seen in self.frames]) for name in frame}
        inputs = {name: stack[None] if self.frame_stack > 1 else stack for name, stack in stacks.items()}
        if self.state is not None:
            inputs |= {"reward": np.float32([np.nan if reward is None else reward]), "state": self.state}
        action, *state, valid = self.session.run(None, inputs)
        assert valid.all()
        (self.state,) = state or [None]
        return action[0]
