"""What an asynchronous call returns."""

import math
import threading
import time
from datetime import timedelta

import torch.distributed as dist
from torch import Tensor
from torch.autograd import profiler
from torch.futures import Future

from .. import _native
from .._errors import Error
from .completion import Completer, StoppingError
from .group import Group, Timeout, seconds_of
from .tensors import Step

# torch's WorkResult.
_SUCCESS, _COMMUNICATION_ERROR = 0, 2

_futures_lock = threading.Lock()
_polled = threading.local()


class Work(dist.Work):  # type: ignore[misc]
    """A request, and the steps that then put its result in place.

    The first thread to find the request over settles the work: it runs the steps, and completes the
    future, with its callbacks. No wait returns before that.

    `number` counts the group's collectives. It is 0 for a message, whose other end is `peer`.
    """

    _is_settling = _is_settled = False
    _error: Exception | None = None
    _promise: Future[list[Tensor]] | None = None
    _future: Future[list[Tensor]] | None = None
    _first_poll = 0.0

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
        self._timeout = timeout
        self._number = number
        self._peer = peer
        self._settling = threading.RLock()
        if number:
            group.note_open(number, request)
        if profiler._is_profiler_enabled:
            with profiler.record_function(f"isomem:{call}") as span:
                span._call_end_callbacks_on_future(self.get_future())
        elif steps and number:
            self.get_future()  # so that they run even if nobody waits

    def wait(self, timeout: timedelta | None = None) -> bool:
        """After `timeout` it raises, and the work goes on."""
        if not self._is_settling:
            patience = (timeout and seconds_of(timeout)) or math.inf
            # A longer time than the group's own is granted too.
            limit = timeout if self._group.timeout < patience < math.inf else self._timeout
            try:
                is_over = self._group.finish(
                    self._request, self._call, limit, self._number, self._peer, patience
                )
            except dist.DistBackendError as error:
                self._settle(error)
            else:
                if not is_over:
                    missing = self._request.missing or "it is under way"
                    text = (
                        f"the wait timed out after {patience:g} s, and may be repeated: {missing}"
                    )
                    raise self._group.error(text, self._call)
        self._settle(None)
        if self._error:
            raise self._error
        return True

    def _settle(self, error: Exception | None) -> None:
        with self._settling:
            if self._is_settling:
                return
            self._is_settling = True
            try:
                if self._steps and not error:
                    with self._group.completer.settling():
                        for step in self._steps:
                            step()
            except Exception as failure:
                error = failure
            self._steps, self._error = [], error
            with _futures_lock:
                self._is_settled = True
                # The garbage collector cannot see that a failed promise leads back to us.
                promise, self._promise = self._promise, None
            if promise:
                with self._group.completer.settling():
                    self._fulfil(promise)
                self._group.unsettled.pop(self._number, None)

    def _fulfil(self, promise: Future[list[Tensor]]) -> None:
        if self._error:
            promise.set_exception(self._error)
        else:
            promise.set_result(self._result)

    def is_completed(self) -> bool:
        try:
            if not self._is_settling and not self._request.wait(0):
                # As in gloo, a message may be polled for any time.
                self._first_poll = self._first_poll or time.monotonic()
                waited = time.monotonic() - self._first_poll if self._number else 0
                self._group.judge(self._request, self._call, self._timeout, self._number, waited)
                return False
            error = None
        except Error as failure:
            error = self._group.error(failure, self._call, self._peer)
        except dist.DistBackendError as failure:
            error = failure
        finally:
            _polled.work = self if getattr(_polled, "is_asked", False) else None
        if not self._settling.acquire(blocking=False):
            return False
        try:
            self._settle(error)
        finally:
            self._settling.release()
        return True

    @staticmethod
    def inside(wrapper: dist.Work) -> "Work | None":
        """The work that one of torch's wrappers stands for, if it is ours."""
        _polled.is_asked, _polled.work = True, None
        try:
            wrapper.is_completed()
            work: Work | None = _polled.work
            return work
        finally:
            _polled.is_asked, _polled.work = False, None

    def is_success(self) -> bool:
        return self.exception() is None

    def exception(self) -> Exception | None:
        return self._error if self.is_completed() else None

    def result(self) -> list[Tensor]:
        self.wait()
        return self._result

    def source_rank(self) -> int:
        self.wait()
        return self._request.message()[0]

    _source_rank = source_rank

    def get_future(self) -> Future[list[Tensor]]:
        with _futures_lock:
            if self._future:
                return self._future
            promise: Future[list[Tensor]] = Future()
            # C++ takes set_exception() for a value. Only a callback that raises fails a future.
            self._future = promise.then(Future.value)
            if self._is_settled:
                self._fulfil(promise)
                return self._future
            self._promise = promise
            if self._number:
                self._group.unsettled[self._number] = self._await
        if self._number:
            self._group.completer.submit(self._await)
        else:
            # Messages complete in any order.
            Completer.run_apart(self._await)
        return self._future

    def get_future_result(self) -> Future[int]:
        return self.get_future().then(lambda _: _COMMUNICATION_ERROR if self._error else _SUCCESS)

    def _await(self) -> None:
        """The work keeps its error for whoever asks."""
        try:
            self.wait()
        except StoppingError as error:
            self._settle(error)
        except Exception:
            if not self._is_settling:
                raise


class _Finished(dist.Work):  # type: ignore[misc]
    """For callers that expect a Work even from a call that has waited."""

    def wait(self, timeout: timedelta | None = None) -> bool:
        return True

    def is_completed(self) -> bool:
        return True

    def get_future(self) -> Future[list[Tensor]]:
        future: Future[list[Tensor]] = Future()
        future.set_result([])
        return future


FINISHED = _Finished()
