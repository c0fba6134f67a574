"""Threads that complete futures, and copy results into strided tensors.

The library needs none of them to make progress.
"""

import contextlib
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import ClassVar

# How long a thread without work stays, in seconds.
_IDLE_TIME = 2.0
# How long callbacks may hold up those of later work, and how often that is checked, in seconds.
_HOLD_UP_MOST, _WATCH_EVERY = 1.0, 0.1


class StoppingError(RuntimeError):
    pass


class Completer:
    """Runs functions in order, on a thread that exists only while there are some."""

    _running: ClassVar[dict[threading.Thread, "Completer"]] = {}
    # For each work whose steps or callbacks are running: the thread, the completer, and the start.
    _settling: ClassVar[list[tuple[int, "Completer", float]]] = []
    _stopping = False
    # The threads that are in a long wait, and the one that is ending the program.
    waiters: ClassVar[list[int]] = []
    ender: int | None = None

    def __init__(self) -> None:
        self._queue: deque[Callable[[], None]] = deque()
        self._changed = threading.Condition(threading.Lock())
        self._has_thread = self._has_watcher = False

    @contextlib.contextmanager
    def settling(self) -> Iterator[None]:
        """Surrounds a work's steps and callbacks, on whichever thread they run."""
        self._settling.append(entry := (threading.get_ident(), self, time.monotonic()))
        try:
            yield
        finally:
            self._settling.remove(entry)

    @classmethod
    def _is_settling(cls) -> bool:
        return any(thread == threading.get_ident() for thread, _, _ in cls._settling.copy())

    def submit(self, function: Callable[[], None]) -> None:
        # A future's callback may wait for another future, which must not queue behind it.
        completer = Completer() if self._settling and self._is_settling() else self
        completer._add(function, _IDLE_TIME if completer is self else 0)

    @classmethod
    def run_apart(cls, function: Callable[[], None]) -> None:
        cls()._add(function, 0)

    def _add(self, function: Callable[[], None], idle_time: float) -> None:
        with self._changed:
            self._queue.append(function)
            if self._has_thread:
                self._changed.notify()
                if not self._has_watcher:
                    self._has_watcher = True
                    threading.Thread(target=self._watch, name="isomem", daemon=True).start()
                return
            self._has_thread = True
        thread = threading.Thread(target=self._run, args=[idle_time], name="isomem", daemon=True)
        self._running[thread] = self
        thread.start()

    def _run(self, idle_time: float) -> None:
        while function := self._next(idle_time):
            function()
            del function
        del self._running[threading.current_thread()]

    def _watch(self) -> None:
        """A callback that lasts may be waiting for a future that is queued behind it."""
        while True:
            time.sleep(_WATCH_EVERY)
            limit = time.monotonic() - _HOLD_UP_MOST
            with self._changed:
                if not self._has_thread or self._stopping:
                    self._has_watcher = False
                    return
                starts = [start for _, owner, start in self._settling.copy() if owner is self]
                if self._queue and starts and min(starts) < limit:
                    self.run_apart(self._queue.popleft())

    def _next(self, idle_time: float) -> Callable[[], None] | None:
        with self._changed:
            if (
                self._changed.wait_for(lambda: self._queue or self._stopping, idle_time)
                and self._queue
            ):
                return self._queue.popleft()
            self._has_thread = False
            return None

    @classmethod
    def check_stopping(cls) -> None:
        """Raises if another thread has ended the program."""
        if cls._stopping and threading.get_ident() != cls.ender:
            raise StoppingError("isomem: the program ended before this was complete")

    @classmethod
    def end_long_wait(cls) -> None:
        """Once the program ends, its daemon threads stay here, as they would in a wait of gloo's.

        A thread that returned into torch could need the interpreter after that has gone.
        """
        thread = threading.get_ident()
        stays = cls.ender not in (None, thread) and not cls._is_settling()
        cls.waiters.remove(thread)
        if stays and threading.current_thread() not in cls._running:
            threading.Event().wait()

    @classmethod
    def stop_all(cls) -> None:
        """A thread that is inside torch when the interpreter ends would abort the process."""
        cls._stopping = True
        for thread, completer in list(cls._running.items()):
            if thread.is_alive():
                with completer._changed:
                    completer._changed.notify()
                thread.join(_IDLE_TIME)
        deadline = time.monotonic() + _IDLE_TIME
        while cls.waiters and time.monotonic() < deadline:
            time.sleep(0.01)


os.register_at_fork(after_in_child=Completer._running.clear)
os.register_at_fork(after_in_child=Completer.waiters.clear)
