"""Threads that share a kernel's work.

Each thread runs the whole kernel, which is a series of phases. A phase's tasks go to whichever
thread asks first, and start once the phases before are done. So a thread that comes late, or not
at all, holds nothing up. Tasks split outputs and never sums: any team gives the same bits.
"""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic

from digitlab.backends import cores
from digitlab.backends.kernels.compiler import inlined, subroutine

# Seconds of work that repay waking a thread, and handing over between the phases of a batch.
SHORTEST_SHARE, SHORTEST_STEP = 90e-6, 100e-6
TRIAL_EVERY = 32  # calls, after which the way that was slower is timed again
LINE = 8  # words in a cache line
# Tasks are numbered through all phases. The board counts those that are claimed, and done.
CLAIMED, DONE = 0, LINE
# After that it has a line for each thread: its claim, its phase's first task, and its state.
CLAIM, FIRST, STATE = range(3)
FREE, WAITING, WORKING = range(3)


class Member(NamedTuple):
    board: np.ndarray
    number: int
    of: int  # the team's size


class Team:
    def __init__(self) -> None:
        self.limit = cores.thread_limit()
        self.helpers = ThreadPoolExecutor(max(self.limit - 1, 1))  # which starts them when needed


class Shared:
    """A kernel `(board, number, size, *arguments)`, run on as many threads as its work repays."""

    def __init__(self, kernel: Callable[..., Any], team: Team, batch: int) -> None:
        self.kernel, self.team, self.batch = kernel, team, batch
        self.paces = {1: 0.0}  # the seconds that an image has lately taken, by the team's size
        self.calls = 0

    def __call__(self, images: int, *arguments: Any) -> None:
        size = self._size(images)
        started, board = time.perf_counter(), np.zeros((size + 2) * LINE, np.int64)
        for number in range(1, size):
            self.team.helpers.submit(self.kernel, board, number, size, *arguments)
        self.kernel(board, 0, size, *arguments)
        if images:
            pace = (time.perf_counter() - started) / images
            known = self.paces.get(size) or pace
            self.paces[size] = 0.7 * known + 0.3 * min(pace, 2 * known)

    def _size(self, images: int) -> int:
        alone = self.paces[1]
        if alone * self.batch <= SHORTEST_STEP or alone * images <= 2 * SHORTEST_SHARE:
            return 1
        size = min(int(alone * images / SHORTEST_SHARE), self.team.limit, cores.load.free_cores())
        # Whether sharing pays depends on how far apart the cores are, so both ways are timed.
        self.calls += 1
        is_quicker = self.paces.get(size, 0) < alone
        is_trial = self.calls % TRIAL_EVERY == 0
        return size if is_quicker != is_trial else 1


@subroutine
def takes_task(member: Member, tasks: int) -> bool:
    """Finish this thread's last task, and take another of the phase's if one is left."""
    board, own = member.board, member.board[(member.number + 2) * LINE :]
    if own[STATE] == WORKING:
        _count(member, DONE)
    if own[STATE] != WAITING:
        own[CLAIM] = _count(member, CLAIMED)
    if own[CLAIM] >= own[FIRST] + tasks:
        own[FIRST] += tasks
        own[STATE] = WAITING
        return False
    while _read(board, DONE) < own[FIRST]:
        pass
    own[STATE] = WORKING
    return True


@inlined
def task_of(member: Member) -> int:
    """Which of its phase's tasks a thread has taken."""
    own = member.board[(member.number + 2) * LINE :]
    return own[CLAIM] - own[FIRST]


@inlined
def finish(member: Member) -> None:
    """End a kernel. The calling thread waits until every task is done."""
    while member.number == 0 and _read(member.board, DONE) < member.board[2 * LINE + FIRST]:
        pass


@inlined
def share(length: int, task: int, tasks: int, unit: int) -> slice:
    """A task's part of a range. The parts are about equal, and start at multiples of `unit`."""
    units = length // unit
    stop = length if task == tasks - 1 else units * (task + 1) // tasks * unit
    return slice(units * task // tasks * unit, stop)


@inlined
def _count(member: Member, counter: int) -> int:
    if member.of > 1:
        return _increment(member.board, counter)
    member.board[counter] += 1
    return member.board[counter] - 1


@intrinsic
def _increment(typing: Any, words: Any, index: Any) -> Any:
    """words[index] += 1, atomically. It returns the value before."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        word = builder.gep(context.make_array(words)(context, builder, args[0]).data, [args[1]])
        return builder.atomic_rmw("add", word, args[1].type(1), "acq_rel")

    return types.int64(words, types.int64), emit


@intrinsic
def _read(typing: Any, words: Any, index: Any) -> Any:
    """words[index], after which this thread sees all that its writer wrote before it."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        word = builder.gep(context.make_array(words)(context, builder, args[0]).data, [args[1]])
        return builder.load_atomic(word, "acquire", 8)

    return types.int64(words, types.int64), emit
