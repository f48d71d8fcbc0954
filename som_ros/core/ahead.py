"""Generators that run in processes of their own, ahead of the code that takes their items."""

from __future__ import annotations

import multiprocessing
import os
import pickle
import queue
import signal
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from itertools import tee
from multiprocessing.connection import Connection
from typing import Any, Generic, TypeVar

from joblib.externals.loky.backend import get_context

from som_ros.core.spread import WorkerDied, follow_parent

T = TypeVar("T")
_BATCH_PERIOD = 0.05  # s of a producer's work that is sent as one message
_UNWINDING = 5.0  # s for a producer that is stopped to remove what it has half written
_NO_BARS = {"TQDM_DISABLE": "1"}  # The consumer shows the progress.


class Producers(ExitStack):
    """A context in which generators are started. Leaving it ends their processes."""

    def __init__(self, *, in_processes: bool) -> None:
        super().__init__()
        self._in_processes = in_processes

    def start(self, function: Callable[..., Iterable[T]], *arguments: Any, lead: float = 0) -> Iterator[T]:
        """The items of `function(*arguments)`, and then its error if it raises one.

        A process begins at once, and with `lead` stays at most that many seconds of its own work ahead.
        Without processes the function is called now, and all of its items are made when the first is taken.
        """
        if not self._in_processes:
            return _all_at_once(function(*arguments))
        context = get_context("loky")  # It neither forks our threads nor imports the user's script again.
        reader, writer = context.Pipe(duplex=False)
        task = os.getpid(), writer, round(lead / _BATCH_PERIOD), function, arguments
        process = context.Process(target=_produce, args=task, env=_NO_BARS, daemon=True)
        with writer:
            process.start()
        self.enter_context(reader)
        self.callback(_stop, process)
        return _received(reader)


class Kept(Generic[T]):
    """An iterator's items for any number of passes. Each item is taken from it when it is first needed."""

    def __init__(self, items: Iterable[T]) -> None:
        self._items = iter(items)

    def __iter__(self) -> Iterator[T]:
        self._items, own = tee(self._items)
        return own


def _all_at_once(items: Iterable[T]) -> Iterator[T]:
    yield from list(items)


def _received(reader: Connection) -> Iterator[Any]:
    while True:
        try:
            message = pickle.loads(reader.recv_bytes())
        except (EOFError, OSError):
            raise WorkerDied("a worker process died, perhaps for lack of memory; try --jobs 1") from None
        if message is None:
            return
        if isinstance(message, tuple):
            error, origin = message
            raise error from RuntimeError(f"in a worker process:\n{origin}")
        yield from message


def _produce(
    parent: int, writer: Connection, most: int, function: Callable[..., Iterable[Any]], arguments: Any
) -> None:
    follow_parent(parent)
    multiprocessing.current_process().daemon = False  # Or a user's scheme could start no process of its own.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    waiting: queue.Queue[bytes] = queue.Queue(most)

    def send() -> None:
        with suppress(BrokenPipeError):
            while True:
                writer.send_bytes(waiting.get())
                waiting.task_done()

    threading.Thread(target=send, daemon=True).start()
    with suppress(KeyboardInterrupt):
        try:
            for batch in _batches(function(*arguments)):
                waiting.put(pickle.dumps(batch, pickle.HIGHEST_PROTOCOL))
            waiting.put(pickle.dumps(None))
        except Exception as error:
            waiting.put(_pickled_error(error))
        waiting.join()
        signal.signal(signal.SIGTERM, signal.SIG_DFL)  # Nothing is left to unwind.


def _batches(items: Iterable[T]) -> Iterator[list[T]]:
    batch, due = [], 0.0
    for item in items:
        batch.append(item)
        if time.monotonic() >= due:
            yield batch
            batch, due = [], time.monotonic() + _BATCH_PERIOD
    yield batch


def _pickled_error(error: Exception) -> bytes:
    origin = traceback.format_exc()
    try:
        pickle.loads(pickled := pickle.dumps((error, origin)))
    except Exception:  # A user's scheme may raise anything.
        return pickle.dumps((RuntimeError(repr(error)), origin))
    return pickled


def _stop(process: Any) -> None:
    process.terminate()
    process.join(_UNWINDING)
    if process.is_alive():
        os.kill(process.pid, signal.SIGKILL)
        process.join()
