"""What an asynchronous call returns."""

import threading
from collections.abc import Callable
from datetime import timedelta

import torch
import torch.distributed as dist
from torch import Tensor

from .. import _native
from .._errors import Error
from .completion import Completer
from .group import Group, Timeout

Step = Callable[[], object]

_lock = threading.Lock()


def run_steps(steps: list[Step]) -> None:
    # This mode allows writing to any tensor, also one that needs a gradient.
    with torch.inference_mode():
        for step in steps:
            step()


class Work(dist.Work):  # type: ignore[misc]
    """A request, and the steps that then put its result in place.

    `number` counts the group's collectives. It is 0 for a message, whose other end is `peer`.
    """

    def __init__(
        self,
        group: Group,
        call: str,
        request: _native.Request,
        result: list[Tensor],
        steps: list[Step],
        timeout: Timeout = None,
        number: int = 0,
        peer: int | None = None,
    ) -> None:
        super().__init__()
        self._group = group
        self._call = call
        self._request = request
        self._result = result
        self._steps = steps
        self._steps_lock = threading.Lock() if steps else None
        self._timeout = timeout
        self._number = number
        self._peer = peer
        self._future: torch.futures.Future[list[Tensor]] | None = None

    def wait(self, timeout: timedelta | None = None) -> bool:
        timeout = timeout or self._timeout
        self._group.finish(self._request, self._call, timeout, self._number, self._peer)
        if self._steps_lock:
            with self._steps_lock:
                run_steps(self._steps)
                self._steps = []
        return True

    def is_completed(self) -> bool:
        try:
            return self._request.wait(0) and self.wait()
        except Error:
            return True

    def result(self) -> list[Tensor]:
        self.wait()
        return self._result

    def source_rank(self) -> int:
        self.wait()
        return self._request.message()[0]

    def get_future(self) -> torch.futures.Future[list[Tensor]]:
        with _lock:
            if self._future is None:
                self._future = self._start_future()
        return self._future

    def _start_future(self) -> torch.futures.Future[list[Tensor]]:
        outcome: torch.futures.Future[list[Tensor]] = torch.futures.Future()

        def complete() -> None:
            try:
                result = self.result()
            except Exception as error:
                outcome.set_exception(error)
            else:
                outcome.set_result(result)

        # C++ takes set_exception() for a value. Only a callback that raises makes a failed future.
        future = outcome.then(torch.futures.Future.value)
        if self._number:
            self._group.completer.submit(complete)
        else:
            # Messages complete in any order.
            Completer.run_apart(complete)
        return future
