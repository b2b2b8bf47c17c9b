"""Exchanges the setup data of a communicator through a torch.distributed key-value store."""

import hashlib
import os
import zlib
from collections.abc import Sequence
from datetime import timedelta

import torch.distributed as dist
from torch._C._distributed_c10d import PrefixStore, Store

from tutti._native import EnvironmentError
from tutti.torch._threads import poll


class Rendezvous:
    """One meeting of some ranks in a store that may hold the keys of earlier meetings.

    Such stale keys are common: group names start again after `destroy_process_group`, and
    torchrun's store outlives a restart of the workers. So each rank publishes a random nonce, and
    all further keys have a prefix that is a hash of all the nonces. A rank that has read a stale
    nonce computes a prefix that its peers never confirm, and so reads the nonces again.
    """

    def __init__(self, store: Store, rank: int, names: Sequence[int], timeout: float) -> None:
        """Waits for all ranks. `names` has the number that errors show for each rank."""
        self.store = store  # Once all have met, this has the prefix.
        self._rank = rank
        self._names = names
        self._timeout = timeout
        self._rounds = 0

        nonce_keys = self._keys("nonce")
        store.set(nonce_keys[rank], os.urandom(16).hex())
        awaited = nonce_keys
        prefix = ""

        def have_all_confirmed() -> bool:
            nonlocal awaited, prefix
            if not store.check(nonce_keys):
                return False
            latest = hashlib.sha256(b"".join(store.multi_get(nonce_keys))).hexdigest()[:32]
            if latest != prefix:
                prefix, awaited = latest, self._keys(f"{latest}/confirmed")
                store.set(awaited[rank], "1")
            return store.check(awaited)

        if not poll(have_all_confirmed, timeout):
            raise self._timeout_error(awaited)
        self.store = PrefixStore(prefix, store)

    def allgather(self, own: bytes) -> list[bytes]:
        """Returns each rank's bytes, in rank order."""
        self._rounds += 1
        keys = self._keys(str(self._rounds))
        self.store.set(keys[self._rank], zlib.compress(own).hex())
        try:
            self.store.wait(keys, timedelta(seconds=self._timeout))
        except dist.DistStoreError as error:
            raise self._timeout_error(keys) from error
        return [
            zlib.decompress(bytes.fromhex(text.decode())) for text in self.store.multi_get(keys)
        ]

    def _keys(self, prefix: str) -> list[str]:
        return [f"{prefix}/{rank}" for rank in range(len(self._names))]

    def _timeout_error(self, keys: list[str]) -> EnvironmentError:
        missing = [
            n for n, key in zip(self._names, keys, strict=True) if not self.store.check([key])
        ]
        return EnvironmentError(
            f"timed out after {self._timeout:g} s: ranks {missing} have not joined the communicator"
        )
