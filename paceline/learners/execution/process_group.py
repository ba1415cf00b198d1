"""Several learners as one process group of `torch.distributed`: NCCL between GPUs, and gloo between CPUs."""

import ipaddress
import os
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

import numpy as np
import psutil
import torch
from torch import Tensor, distributed

from paceline.core.data import Tree, leaves_of, map_arrays
from paceline.core.errors import PeerLost
from paceline.learners.common.learner import TorchLearner
from paceline.learners.common.peers import Peers
from paceline.learners.execution.peer_watch import PeerWatch
from paceline.learners.execution.rollback import Rollback

# Left to itself, torch ends the process of a learner whose NCCL peer is lost, and its state with it.
SURVIVE_NCCL_ERRORS = {"TORCH_NCCL_ASYNC_ERROR_HANDLING": "0", "TORCH_NCCL_ENABLE_MONITORING": "0"}


@contextmanager
def _talking_to_peers() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise
    except RuntimeError as error:
        raise PeerLost(str(error).partition("\n")[0]) from None


@_talking_to_peers()
def _all_reduce(tensor: Tensor) -> None:
    distributed.all_reduce(tensor)


@_talking_to_peers()
def _all_gather(rows: Tensor, own: Tensor) -> None:
    distributed.all_gather(list(rows.unbind()), own)


# As operators, these two can be part of a recorded update. Torch's own would be replayed without the waiting.
_LIBRARY = torch.library.Library("paceline", "FRAGMENT")
for _schema, _function in (
    ("all_reduce(Tensor(a!) tensor) -> ()", _all_reduce),
    ("all_gather(Tensor(a!) rows, Tensor own) -> ()", _all_gather),
):
    _LIBRARY.impl(_name := _LIBRARY.define(_schema), _function, "CompositeExplicitAutograd")
    _LIBRARY.impl(_name, lambda *_: None, "Meta")  # The compiler calls them on tensors that have no values.


def open_store(host: str) -> distributed.TCPStore:
    """Opens the place where the learners meet, on a free port. Torch alone would listen on every address."""
    listener = socket.create_server((host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    port = listener.getsockname()[1]
    return distributed.TCPStore(
        host, port, is_master=True, wait_for_workers=False, master_listen_fd=listener.detach()
    )


def _use_interface_of(host: str) -> None:
    """Keeps the learners on the interface that has this address, unless the user has named another.

    Gloo would go by the machine's name, which other nodes may be unable to reach. NCCL would take an outward
    interface even in a private run, and let anyone connect there.
    """
    wanted = ipaddress.ip_address(socket.getaddrinfo(host, None)[0][4][0])
    for interface, entries in psutil.net_if_addrs().items():
        own = [
            ipaddress.ip_address(e.address) for e in entries if e.family in (socket.AF_INET, socket.AF_INET6)
        ]
        # The loopback interface lists one address of the many that it answers to.
        if wanted in own or (wanted.is_loopback and any(address.is_loopback for address in own)):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
            os.environ.setdefault("NCCL_SOCKET_IFNAME", f"={interface}")  # Without "=", a name is a prefix.


class ProcessGroup(Peers):
    """The `Peers` of a learner that has others. Any call may raise `PeerLost`."""

    def __init__(
        self, store: tuple[str, int], own_host: str, rank: int, count: int, device: str, timeout: float
    ) -> None:
        """Waits for all `count` learners to come to the host and port of the `store`."""
        self.rank, self.count = rank, count
        self._watch: PeerWatch | None = None
        _use_interface_of(own_host)
        os.environ.update(SURVIVE_NCCL_ERRORS)
        backend, limit = "cpu:gloo,cuda:nccl" if device == "cuda" else "gloo", timedelta(seconds=timeout)
        with _talking_to_peers():
            client = distributed.TCPStore(*store, timeout=limit)
            try:
                distributed.init_process_group(
                    backend, store=client, rank=rank, world_size=count, timeout=limit
                )
            except RuntimeError:
                # Torch numbers its attempts, and a new learner could not find this one under a later number.
                # Only closing a group starts the count again.
                distributed.init_process_group("gloo", store=distributed.HashStore(), rank=0, world_size=1)
                self.close()
                raise
            if device == "cuda":
                try:
                    self._watch = PeerWatch(limit)
                except RuntimeError:
                    self.close()
                    raise

    def close(self) -> None:
        """Closes the connections, which also frees any learner that is waiting for this one.

        NCCL cannot close while a CUDA graph holds its kernels, so release those first.
        """
        if self._watch:
            self._watch.close()
        distributed.destroy_process_group()

    @contextmanager
    def all_or_nothing(self, learner: TorchLearner) -> Iterator[None]:
        """Undoes the block's updates on a GPU, unless every learner completes them.

        An aborted NCCL call raises nothing. It leaves arbitrary numbers, which the optimiser then follows.
        Gloo raises before that, so on the CPU there is nothing to undo.
        """
        if not self._watch:
            yield
            return
        rollback = Rollback(learner)
        try:
            yield
            torch.cuda.synchronize()
            if self._watch.aborted:
                raise PeerLost("a learner stopped answering")
            self.minimum(np.zeros(1))  # This returns only if no other learner has aborted either.
        except Exception as error:
            if not (isinstance(error, PeerLost) or self._watch.aborted):
                raise
            self._watch.abort()  # The copies would otherwise queue behind kernels that wait for ever.
            rollback.apply()
            raise PeerLost(str(error)) from None

    def average(self, tensor: Tensor) -> Tensor:
        torch.ops.paceline.all_reduce(tensor)
        return tensor.div_(self.count)

    def gather(self, tree: Tree, dim: int) -> Tree:
        # The tensors travel together as bytes, because small messages cost by their number.
        own = [leaf.contiguous().view(-1).view(torch.uint8) for leaf in leaves_of(tree)]
        sizes = [len(part) for part in own]
        rows = own[0].new_empty(self.count, sum(sizes))
        torch.ops.paceline.all_gather(rows, torch.cat(own))
        parts = iter(rows.split(sizes, 1))

        def join(leaf: Tensor) -> Tensor:
            shares = next(parts).contiguous().view(leaf.dtype).view(self.count, *leaf.shape)
            return torch.cat(shares.unbind(), dim)

        return map_arrays(join, tree)

    @_talking_to_peers()
    def copy_from_first(self, tensor: Tensor) -> None:
        distributed.broadcast(tensor, 0)

    @_talking_to_peers()
    def minimum(self, values: np.ndarray) -> np.ndarray:
        least = torch.tensor(values)
        distributed.all_reduce(least, distributed.ReduceOp.MIN)
        return least.numpy()

    @_talking_to_peers()
    def scatter(self, shares: Sequence[bytes]) -> bytes:
        size = torch.tensor(len(shares[0]) if shares else 0)
        distributed.broadcast(size, 0)
        own = torch.empty(int(size), dtype=torch.uint8)
        if size:
            sent = [torch.frombuffer(bytearray(share), dtype=torch.uint8) for share in shares]
            distributed.scatter(own, sent or None, 0)
        return own.numpy().tobytes()
