"""Running tasks here, on a process pool or on Dask, with bounded work in flight."""

import ctypes
import gc
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice
from typing import Any, cast

import pebble
from threadpoolctl import ThreadpoolController

from quakedetect.errors import InputError, QuakeDetectError

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_TASKS_PER_WORKER = 2  # in flight: one running and one waiting
# The pool polls to notice that it should stop. That costs CPU, so it polls less as it grows older.
_SHORTEST_POLL_S, _LONGEST_POLL_S, _POLL_SHARE_OF_AGE = 0.02, 0.25, 0.03
_worker_function: Callable[[Any], Any]  # set in each worker of a pool


@dataclass
class Workers:
    """With no processes and no scheduler, tasks run in the calling process."""

    processes: int = 0
    scheduler: str | None = None
    _client: Any = None

    def __enter__(self) -> Workers:
        if self.scheduler:
            self._client = _connect(self.scheduler)
        return self

    def __exit__(self, *_: object) -> None:
        if self._client:
            self._client.close()

    def run[Task, Result](
        self, function: Callable[[Task], Result], tasks: Iterable[Task]
    ) -> Iterator[tuple[Task, Result | Exception]]:
        """Yield each task with its result or its failure, as they finish. No failure stops the rest.

        A pool's workers get `function` only once, so what is large and common to all tasks belongs in it.
        """
        if not (self.processes or self._client):
            yield from ((task, _attempt(function, task)) for task in tasks)
            return
        queue, flying = iter(tasks), dict[Future[Any], Task]()
        retried = set[Future[Any]]()
        with ExitStack() as stack:
            start = cache(lambda: stack.enter_context(self._executor(function)))  # only if there is a task
            while True:
                for task in islice(queue, max(0, _TASKS_PER_WORKER * self.count - len(flying))):
                    flying[start()(task)] = task
                if not flying:
                    return
                for future in wait(flying, return_when=FIRST_COMPLETED).done:
                    task = flying.pop(future)
                    if future.cancelled():
                        raise QuakeDetectError(
                            f"lost the scheduler at {self.scheduler}; restart it and run again"
                        )
                    if isinstance(future.exception(), pebble.ProcessExpired) and future not in retried:
                        # Its worker may have been killed for another's sake, as when memory runs out.
                        flying[again := start()(task)] = task
                        retried.add(again)
                    else:
                        yield task, cast(Exception, future.exception()) or future.result()

    def run_in_order[Task, Result](
        self, function: Callable[[Task], Result], tasks: Iterable[Task]
    ) -> Iterator[Result]:
        """Yield the results in the tasks' order; raise the first failure."""
        early: dict[int, Any] = {}
        position = 0
        for (number, _), result in self.run(partial(_numbered, function), enumerate(tasks)):
            if isinstance(result, Exception):
                raise result
            early[number] = result
            while position in early:
                yield early.pop(position)
                position += 1

    @property
    def count(self) -> int:
        """How many tasks can run at once."""
        return max(1, sum(self._client.nthreads().values()) if self._client else self.processes)

    @contextmanager
    def _executor[Task](self, function: Callable[[Task], Any]) -> Iterator[Callable[[Task], Future[Any]]]:
        """Yield a way to submit tasks for `function`. Whatever is unfinished at the end is cancelled."""
        if self._client:
            executor = self._client.get_executor(pure=False)
            try:
                yield partial(executor.submit, _attempt, function)
            finally:
                executor.shutdown(wait=False)
            return
        # Forked workers start with every module loaded, and share its memory if the collector keeps off.
        gc.freeze()
        context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
        pebble.CONSTS.sleep_unit, began = _SHORTEST_POLL_S, time.monotonic()
        # Unlike the standard pool, Pebble's replaces a dead worker and fails only the task that it had.
        pool = pebble.ProcessPool(
            self.processes, initializer=_start_worker, initargs=[function], context=context
        )

        def submit(task: Task) -> Future[Any]:
            poll_s = _POLL_SHARE_OF_AGE * (time.monotonic() - began)
            pebble.CONSTS.sleep_unit = min(max(poll_s, _SHORTEST_POLL_S), _LONGEST_POLL_S)
            return pool.schedule(_attempt_in_worker, [task])

        try:
            yield submit
        finally:
            pool.stop()
            pool.join()


def _numbered[Task, Result](function: Callable[[Task], Result], numbered_task: tuple[int, Task]) -> Result:
    return function(numbered_task[1])


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def _attempt[Task, Result](function: Callable[[Task], Result], task: Task) -> Result | Exception:
    try:
        with _thread_pools().limit(limits=1):
            return function(task)
    except Exception as error:
        return error


def _attempt_in_worker(task: Any) -> Any:
    return _attempt(_worker_function, task)


def _start_worker(function: Callable[[Any], Any]) -> None:
    """Keep the function for the tasks to come, leave Ctrl-C to the driver, and never outlive it."""
    global _worker_function
    _worker_function = function
    # Else glibc hands each chunk's arrays back to the kernel, and faulting them in again costs a fifth.
    if set_option := getattr(ctypes.CDLL(None), "mallopt", None) if sys.platform == "linux" else None:
        set_option(_M_MMAP_THRESHOLD, 1 << 25)
        set_option(_M_TRIM_THRESHOLD, 1 << 28)
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask; install quakedetect with its 'cluster' extra") from None
    try:
        return Client(address, set_as_default=False, timeout=10)
    except OSError, ValueError:
        raise QuakeDetectError(
            f"no Dask scheduler answers at {address}; start one or correct the address"
        ) from None
