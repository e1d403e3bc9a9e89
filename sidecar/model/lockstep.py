"""Runs the same long piece of work for many items side by side, one short phase at a time.

The processor predicts Python's next instruction well in a short loop and badly on a long path, so reading a batch of
traces this way takes a third less time than reading them in turn. The work is a generator, and a bare `yield` ends a
phase. Where it stands changes no result. One for every few microseconds of work is enough.
"""

from collections.abc import Callable, Generator, Mapping
from itertools import islice
from typing import TypeVar

K = TypeVar("K")
T = TypeVar("T")

_AT_ONCE = 64  # more are no quicker, and what they hold would not fit the processor's cache

Phases = Generator[None, None, T]


def alone(work: Phases[T]) -> T:
    try:
        while True:
            next(work)
    except StopIteration as end:
        result: T = end.value
        return result


def together(works: Mapping[K, Phases[T]], announce: Callable[[K], None] | None = None) -> dict[K, T | Exception]:
    """What each returned or raised. One that fails does not stop the others. `announce` is told whose turn it is."""
    results: dict[K, T | Exception] = {}
    waiting = iter(works.items())
    running: list[tuple[K, Phases[T]]] = []
    while running := running or list(islice(waiting, _AT_ONCE)):
        finished = len(results)
        for key, work in running:
            if announce:
                announce(key)
            try:
                next(work)
            except StopIteration as end:
                results[key] = end.value
            except Exception as error:
                results[key] = error
        if len(results) > finished:
            running = [each for each in running if each[0] not in results]
    return results
