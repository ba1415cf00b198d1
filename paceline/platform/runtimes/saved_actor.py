"""An actor that can be saved in mid-episode, for exact resumes of the inline runtime."""

import numpy as np

from paceline.core.data import State
from paceline.envs.curriculum import FollowCurriculum
from paceline.envs.multiagent.vector import LoopedGames
from paceline.envs.rewind import Rewindable
from paceline.envs.vector import LoopedEnvs
from paceline.platform.runtimes.actor_factory import ActorFactory


class SavableActor:
    """A rollout actor and its environments, which are restored by replaying their episodes so far."""

    def __init__(self, factory: ActorFactory, index: int) -> None:
        self._factory, self._index = factory, index
        self._envs = factory.make_envs()
        self._rewindable: list[Rewindable] = []
        if isinstance(self._envs, LoopedEnvs | LoopedGames):
            self._envs.envs = self._rewindable = [Rewindable(env) for env in self._envs.envs]
        self.actor = factory.make_actor(index, self._envs)

    def state(self) -> State:
        return {
            "actor": self.actor.state(),
            "envs": {str(i): env.state() | _beginning(env) for i, env in enumerate(self._rewindable)},
            **({"games": self._envs.state()} if isinstance(self._envs, LoopedGames) else {}),
        }

    def restore(self, state: State) -> bool:
        """Returns False if replaying does not lead to the saved observations. The actor then starts anew."""
        if not isinstance(envs := self._envs, LoopedEnvs | LoopedGames):
            return False
        saved = state["actor"]["stream"]["observation"]
        replayed = []
        for i, env in enumerate(self._rewindable):
            if isinstance(env.env, FollowCurriculum):
                env.env.begin_again(state["envs"][str(i)])
            replayed.append(env.replay(state["envs"][str(i)]))
        if isinstance(envs, LoopedGames):
            frames = envs.restore(state["games"], replayed)
        else:
            frames = envs.codec.encode_each([envs.codec.split(seen) for seen in replayed])
        if all(np.array_equal(frame, saved[name][:, -frame.shape[1] :]) for name, frame in frames.items()):
            self.actor.restore(state["actor"])
            return True
        self.actor = self._factory.make_actor(self._index, self._envs)
        return False

    def close(self) -> None:
        self._envs.close()


class UnsavedActor:
    """Stands for a `SavableActor` with `env=remote`, whose episodes are the simulators' own."""

    def __init__(self, factory: ActorFactory, index: int) -> None:
        self.actor = factory.make_called_actor(index)
        self.close = self.actor.close

    def state(self) -> State:
        return {"actor": None}

    def restore(self, state: State) -> bool:
        return True


def _beginning(env: Rewindable) -> State:
    """Returns what decided the attributes of the episode in progress, if any are set."""
    return env.env.beginning if isinstance(env.env, FollowCurriculum) else {}
