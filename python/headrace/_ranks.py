"""The processes that share a call, from an mpi4py communicator. Whoever holds one has imported mpi4py."""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

from headrace import _core

Comm: TypeAlias = Any
"""An mpi4py intracommunicator, or None for one process."""

_KEPT_TYPES = (ValueError, TypeError, MemoryError)


class Ranks:
    def __init__(self, comm: Comm) -> None:
        self._comm = comm

    def gathered(self, what: str, own: Any) -> list[Any]:
        """What each rank has."""
        if self._comm is None:
            return [own]
        answers = self._comm.allgather((what, own))
        if any(theirs != what for theirs, _ in answers):
            raise ValueError("the ranks are out of step; all must make the same call, with the same settings.")
        return [value for _, value in answers]

    def require_same(self, what: str, own: Hashable) -> None:
        if len(set(self.gathered(what, own))) > 1:
            raise ValueError(f"the ranks differ in {what}; that must be the same on all.")

    @contextmanager
    def together(self) -> Iterator[None]:
        """For a block without collective steps: if it raises on one rank, it raises on all."""
        try:
            yield
        except BaseException as error:
            kind = next((kind for kind in _KEPT_TYPES if isinstance(error, kind)), RuntimeError)
            self.gathered("failures", (kind, str(error)))
            raise
        for rank, failure in enumerate(self.gathered("failures", None)):
            if failure is not None:
                raise failure[0](f"on rank {rank}: {failure[1]}")

    def for_core(self) -> _core.Communicator:
        """Collective."""
        if (comm := self._comm) is None:
            return _core.Communicator()
        mpi = sys.modules["mpi4py.MPI"]
        node = comm.Split_type(mpi.COMM_TYPE_SHARED, key=comm.rank)
        place_on_node = node.rank, node.size
        node.Free()

        def exchange(sends: Sequence[tuple[int, Any]], receives: Sequence[tuple[int, Any]]) -> Callable[[], None]:
            requests = [comm.Irecv(part, peer) for peer, part in receives]
            requests += [comm.Isend(part, peer) for peer, part in sends]

            def wait() -> None:
                mpi.Request.Waitall(requests)

            return wait

        return _core.Communicator(
            (comm.rank, comm.size),
            place_on_node,
            lambda values: comm.Allreduce(mpi.IN_PLACE, values, mpi.SUM),
            lambda values: comm.Allreduce(mpi.IN_PLACE, values, mpi.MAX),
            lambda part, root: comm.Bcast(part, root),
            exchange,
        )


@contextmanager
def ranks_of(comm: Comm) -> Iterator[Ranks]:
    """On a duplicate, so that no message of ours meets one of the caller's."""
    if comm is None:
        yield Ranks(None)
        return
    is_communicator = isinstance(comm, getattr(sys.modules.get("mpi4py.MPI"), "Intracomm", ()))
    if not (is_communicator and comm):
        raise ValueError(f"comm is {comm!r:.80}; it must be a communicator of mpi4py, such as MPI.COMM_WORLD.")
    own = comm.Dup()
    try:
        yield Ranks(own)
    finally:
        own.Free()
