"""The gateway's ends of its connections to actors and evaluations."""

import asyncio
import pickle
import socket
import struct
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from multiprocessing import AuthenticationError
from multiprocessing.connection import answer_challenge, deliver_challenge

from paceline.actors.central.wire import as_connection
from paceline.actors.remote.wire import Answer, Evaluating, Message, Training

_LENGTH = struct.Struct("!i")  # This is how the worker's `multiprocessing.Connection` frames a message.


class Link:
    """One worker's connection. Sending never blocks, so a frozen worker holds up only its own episodes."""

    def __init__(
        self, greeting: Training | Evaluating, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        self.greeting, self._reader, self._writer = greeting, reader, writer

    def send(self, message: Message) -> None:
        if not self._writer.is_closing():
            data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
            self._writer.write(_LENGTH.pack(len(data)) + data)

    async def answers(self) -> AsyncIterator[list[Answer]]:
        """Ends when the connection does."""
        with suppress(EOFError, OSError):
            while True:
                (length,) = _LENGTH.unpack(await self._reader.readexactly(_LENGTH.size))
                yield pickle.loads(await self._reader.readexactly(length))

    def close(self) -> None:
        self._writer.transport.abort()


async def accept_links(listener: socket.socket, key: bytes, use: Callable[[Link], Awaitable[None]]) -> None:
    """Runs `use` for each worker that proves the key. Nothing is unpickled before that."""

    def greeting_on(link: socket.socket) -> Training | Evaluating:
        with as_connection(link.dup(), socket.SO_RCVTIMEO, socket.SO_SNDTIMEO) as connection:
            deliver_challenge(connection, key)
            answer_challenge(connection, key)
            return connection.recv()

    async def admit(link: socket.socket) -> None:
        try:
            greeting = await asyncio.to_thread(greeting_on, link)
            streams = await asyncio.open_connection(sock=link)
        except (OSError, EOFError, AuthenticationError, AssertionError):
            link.close()
            return
        await use(Link(greeting, *streams))

    listener.setblocking(False)
    async with asyncio.TaskGroup() as tasks:
        while True:
            with suppress(ConnectionError):
                tasks.create_task(admit((await asyncio.get_running_loop().sock_accept(listener))[0]))
