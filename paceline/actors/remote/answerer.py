"""Answers a gateway's calls on a thread of its own, so that no simulator waits for its worker's next call."""

import select
import socket
import threading
import time
from abc import ABC, abstractmethod
from contextlib import suppress
from multiprocessing.connection import Connection, answer_challenge, deliver_challenge

from paceline.actors.acting import Acting, ActingState
from paceline.actors.callers import Stepped, step_callers
from paceline.actors.central.wire import STALL_SECONDS, ServerAddress, as_connection
from paceline.actors.remote.wire import Answer, Evaluating, Left, Message, Training, TrainingEnded, Turn
from paceline.core.protocols import Explorer
from paceline.core.reports import Episode
from paceline.envs.actions import ActionCodec

LOOK_SECONDS = 0.05


class Answerer(ABC):
    """Steps the policy once for all the calls that have arrived. Its hooks run with `_changed` held."""

    def __init__(self, acting: Acting, actions: ActionCodec) -> None:
        self._acting, self._actions, self._blank = acting, actions, acting.initial_state(1)
        self._changed = threading.Condition()
        self._states: dict[int, ActingState] = {}
        self._results: list[Episode] = []
        self._is_training, self._busy_seconds = True, 0.0
        self._failure: Exception | None = None
        self._link: tuple[socket.socket, threading.Thread] | None = None

    @abstractmethod
    def _explorer(self, turns: list[Turn]) -> Explorer | None: ...

    @abstractmethod
    def _took(self, turns: list[Turn], stepped: Stepped, usable: list[bool]) -> None:
        """Hears of a step, in which each turn has a row."""

    def _begin(self, episode: int) -> None:
        self._states[episode] = self._blank

    def _forget(self, episode: int) -> None:
        del self._states[episode]

    def _may_answer(self) -> bool:
        return True

    def _is_ready(self) -> bool:
        """Returns whether the worker's own thread has something to take."""
        return False

    def close(self) -> None:
        if self._link:
            link, thread = self._link
            with link, suppress(OSError):
                link.shutdown(socket.SHUT_RDWR)
            thread.join()

    def _connect(self, gateway: ServerAddress, greeting: Training | Evaluating) -> None:
        link = socket.create_connection(gateway[:2], STALL_SECONDS)
        connection = as_connection(link.dup())
        answer_challenge(connection, gateway.key)
        deliver_challenge(connection, gateway.key)
        connection.send(greeting)
        thread = threading.Thread(target=self._run, args=(connection,), daemon=True)
        self._link = link, thread
        thread.start()

    def _wait_until_ready(self, seconds: float) -> bool:
        """Raises what has ended the answering, if anything has. The caller holds `_changed`."""
        self._changed.wait_for(lambda: self._failure or self._is_ready(), seconds)
        if self._failure:
            raise self._failure
        return self._is_ready()

    def _run(self, connection: Connection) -> None:
        try:
            with connection:
                self._keep_answering(connection)
        except Exception as error:
            is_cut = isinstance(error, EOFError | ConnectionError)
            with self._changed:
                self._failure = (
                    ConnectionError("The link to the run's gateway has broken.") if is_cut else error
                )
                self._changed.notify_all()

    def _keep_answering(self, connection: Connection) -> None:
        arrivals, pending = select.poll(), list[Message]()  # `Connection.poll` is several times slower.
        arrivals.register(connection, select.POLLIN)
        while True:
            while not pending or arrivals.poll(0):
                pending.append(message := connection.recv())
                self._is_training &= not isinstance(message, TrainingEnded)
            with self._changed:
                if not self._changed.wait_for(self._may_answer, LOOK_SECONDS):
                    continue
                began = time.monotonic()
                answers, pending = self._answer(pending), []
                self._busy_seconds += time.monotonic() - began
                if self._is_ready():
                    self._changed.notify_all()
            if answers:
                connection.send(answers)

    def _answer(self, messages: list[Message]) -> list[Answer]:
        answers, turns = [], [message for message in messages if isinstance(message, Turn)]
        for turn in turns:
            if turn.episode not in self._states:
                self._begin(turn.episode)
        if turns:
            steps = [(turn.frame, turn.reward, self._states[turn.episode]) for turn in turns]
            stepped = step_callers(self._acting, steps, self._explorer(turns))
            actions = stepped.actions(self._actions)
            self._took(turns, stepped, [action is not None for action in actions])
            for row, turn in enumerate(turns):
                if not (turn.terminated or turn.truncated):
                    self._states[turn.episode] = stepped.state_of(row)
                    answers.append((turn.episode, actions[row]))
        for last in messages:
            if isinstance(last, Left) or (isinstance(last, Turn) and (last.terminated or last.truncated)):
                self._forget(last.episode)
                self._results += [last.result] if last.result else []
        return answers
