"""Exchanges the setup data of a communicator through a torch.distributed key-value store."""

import hashlib
import os
import zlib
from collections.abc import Sequence
from datetime import timedelta

import torch.distributed as dist
from torch._C._distributed_c10d import PrefixStore, Store

from tutti._native import EnvironmentError, UsageError
from tutti.torch._threads import poll


class Rendezvous:
    """One meeting of some ranks in a store that may hold the keys of earlier meetings.

    Such stale keys are common: group names start again after `destroy_process_group`, and
    torchrun's store outlives a restart of the workers. So each rank publishes a random nonce, and
    all further keys have a prefix that is a hash of all the nonces. A rank that has read a stale
    nonce computes a prefix that its peers never confirm, and so reads the nonces again.
    """

    def __init__(self, store: Store, rank: int, names: Sequence[int | str], timeout: float) -> None:
        """Waits for all ranks. `names` has a distinct name for each, which errors show."""
        self.store = store  # Once all have met, this has the prefix.
        self._name = names[rank]
        self._names = names
        self._timeout = timeout
        self._rounds = 0

        own_key, own_nonce = f"nonce/{self._name}", os.urandom(16).hex()
        store.set(own_key, own_nonce)
        awaited = prefix = ""

        def have_all_confirmed() -> bool:
            nonlocal awaited, prefix
            if store.get(own_key).decode() != own_nonce:
                raise UsageError(f"two processes have joined as rank {self._name!r}")
            self._update_names()
            nonce_keys = self._keys("nonce")
            if not store.check(nonce_keys):
                awaited = "nonce"
                return False
            latest = hashlib.sha256(b"".join(store.multi_get(nonce_keys))).hexdigest()[:32]
            if latest != prefix:
                prefix = latest
                store.set(f"{prefix}/confirmed/{self._name}", "1")
            awaited = f"{prefix}/confirmed"
            return store.check(self._keys(awaited))

        if not poll(have_all_confirmed, timeout):
            raise self._timeout_error(self._keys(awaited))
        self.store = PrefixStore(prefix, store)
        self.rank = self._names.index(self._name)
        self.ranks = len(self._names)

    def allgather(self, own: bytes) -> list[bytes]:
        """Returns each rank's bytes, in rank order."""
        self._rounds += 1
        keys = self._keys(str(self._rounds))
        self.store.set(keys[self.rank], zlib.compress(own).hex())
        try:
            self.store.wait(keys, timedelta(seconds=self._timeout))
        except dist.DistStoreError as error:
            raise self._timeout_error(keys) from error
        return [
            zlib.decompress(bytes.fromhex(text.decode())) for text in self.store.multi_get(keys)
        ]

    def _update_names(self) -> None:
        """Lets a subclass learn of the other ranks during the meeting."""

    def _keys(self, prefix: str) -> list[str]:
        return [f"{prefix}/{name}" for name in self._names]

    def _timeout_error(self, keys: list[str]) -> EnvironmentError:
        missing = [
            n for n, key in zip(self._names, keys, strict=True) if not self.store.check([key])
        ]
        return EnvironmentError(
            f"timed out after {self._timeout:g} s: ranks {missing} have not joined the communicator"
        )


class TwoJobRendezvous(Rendezvous):
    """A meeting of a source job and a target job, neither of which knows the other's size.

    The source's ranks come first. A size in the store may be stale too, so it is read again with
    the nonces.
    """

    def __init__(
        self, store: Store, is_target: bool, rank: int, ranks: int, timeout: float
    ) -> None:
        job = "target" if is_target else "source"
        store.set(f"size/{job}", str(ranks))
        super().__init__(store, 0, [f"{job} {rank}"], timeout)

    def _update_names(self) -> None:
        def size_of(job: str) -> int:
            return int(self.store.get(f"size/{job}")) if self.store.check([f"size/{job}"]) else 1

        self.source_ranks = size_of("source")
        sizes = {"source": self.source_ranks, "target": size_of("target")}
        self._names = [f"{job} {rank}" for job, size in sizes.items() for rank in range(size)]
