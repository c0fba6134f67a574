"""A group of `enable_reconfigure=True`, whose members are those of its latest `reconfigure`."""

import torch.distributed as dist

from .. import _native
from .._errors import Error
from .backend import Backend
from .calls import Options
from .group import Group, error_from, seconds_of
from .process_group import ProcessGroup
from .work import FINISHED


class ReconfigurableGroup(ProcessGroup):
    supports_reconfigure = True
    _no_group = "this process group has no members yet, or no longer; reconfigure it"

    def __init__(self, store: dist.Store, rank: int, size: int, timeout: float) -> None:
        super().__init__(store, rank, size, backend := Backend(store, rank, size))
        self._backend = backend
        self._rank, self._size, self._timeout = rank, size, timeout
        self._handle = ""  # until it is asked for, and again once it is used
        self._uuids: set[int] = set()

    def getRank(self) -> int:
        return self._rank

    def getSize(self) -> int:
        return self._size

    def set_timeout(self, timeout: Options) -> None:
        self._timeout = timeout.total_seconds()
        if "_group" in self.__dict__:
            super().set_timeout(timeout)

    def get_reconfigure_handle(self) -> str:
        self._handle = self._handle or _native.join_handle().hex()
        return self._handle

    def reconfigure(self, options: Options) -> dist.Work:
        handles = options.handles
        handles = handles if isinstance(handles, list) else sorted(handles)
        if options.uuid in self._uuids:
            raise dist.DistBackendError(f"isomem: the uuid {options.uuid} was already used")
        if not self._handle or self._handle not in handles:
            raise dist.DistBackendError(
                "isomem: no handle of the list is this rank's latest; each serves one reconfigure, "
                "so ask every rank for its handle again"
            )
        joined = b"".join(map(bytes.fromhex, handles))
        rank, ranks = handles.index(self._handle), list(range(len(handles)))
        self._uuids.add(options.uuid)
        self._handle = ""
        if old := self.__dict__.pop("_group", None):
            old.give_up()
            old.close(wait=False)
        timeout = seconds_of(options.timeout) or self._timeout
        try:
            self._backend.use(self.use(Group.join(joined, timeout, self._timeout))._group)
        except Error as error:
            raise error_from(error, "reconfigure", rank, ranks) from None
        return FINISHED
