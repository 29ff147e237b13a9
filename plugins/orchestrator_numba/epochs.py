"""One pass over a rollout, on one thread or on two.

The actor and the critic share nothing but the norm of their gradient. With two threads each takes
one of them, and the two meet once a minibatch on a *board*. Every number is the same either way.
"""

import math
from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from orchestrator_numba.actions import Ints
from orchestrator_numba.compiling import compiled, entry_point, intrinsic
from orchestrator_numba.dense import Dense, clear_gradients
from orchestrator_numba.losses import Rollout, Settings, policy_loss, value_loss

ACTOR, CRITIC, BOTH = range(3)
# A row of the board: the minibatches posted, the squared norms of the last two, and sums of losses.
TURN, NORMS, LOSSES, COLUMNS = 0, 1, 8, 16
STOP = -1.0
"""A thread posts this in place of its gradient's norm to end the update early."""
_FIRST_DECAY, _SECOND_DECAY, _EPSILON = 0.9, 0.999, 1e-5
_SPINS = 2000
_yield_the_core = types.ExternalFunction("sched_yield", types.int32())
Board = NDArray[np.float64]


@intrinsic
def _post(_: Any, row: Any, turn: Any) -> Any:
    """Publish the turn atomically. A thread that sees it also sees all earlier writes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        place = context.make_array(row)(context, builder, arguments[0]).data
        builder.store_atomic(arguments[1], place, "release", 8)

    return types.void(row, types.float64), emit


@intrinsic
def _posted(_: Any, row: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        place = context.make_array(row)(context, builder, arguments[0]).data
        return builder.load_atomic(place, "acquire", 8)

    return types.float64(row), emit


@entry_point
def run_epoch(
    nets: tuple[Dense, Dense],
    rollout: Rollout,
    order: Ints,
    settings: Settings,
    updates: int,
    board: Board,
    part: int,
) -> int:
    """Return the number of optimizer steps made, which is lower after an early stop. `updates`
    counts those of earlier epochs."""
    turn = 0
    for top in range(0, len(order), settings.minibatch_size):
        rows, slot = order[top : top + settings.minibatch_size], NORMS + turn % 2
        if part != CRITIC:
            clear_gradients(nets[ACTOR])
            losses = policy_loss(nets[ACTOR], rollout, rows, settings)
            for index in range(3):
                board[ACTOR, LOSSES + index] += losses[index]
            is_far = losses[2] > settings.kl_limit
            board[ACTOR, slot] = STOP if is_far else _squared_norm(nets[ACTOR])
        if part != ACTOR:
            clear_gradients(nets[CRITIC])
            board[CRITIC, LOSSES] += value_loss(nets[CRITIC], rollout, rows, settings)
            board[CRITIC, slot] = _squared_norm(nets[CRITIC])
        if part != BOTH:
            _meet(board, part, turn + 1)
        if board[ACTOR, slot] == STOP or board[CRITIC, slot] == STOP:
            break
        norm, turn = math.sqrt(board[ACTOR, slot] + board[CRITIC, slot]), turn + 1
        for index in range(2):
            if part in (index, BOTH):
                _adam(nets[index], settings, norm, updates + turn)
    return turn


@compiled
def _meet(board: Board, part: int, turn: int) -> None:
    """Wait for the other thread to reach this turn. It spins, because the wait usually lasts
    microseconds, and sleeping would take longer."""
    _post(board[part], float(turn))
    spins = 0
    while _posted(board[1 - part]) < turn:
        spins += 1
        if spins > _SPINS:
            _yield_the_core()


@compiled
def _squared_norm(net: Dense) -> float:
    gradients, total = net.memory[net.size : 2 * net.size], np.float32(0)
    for index in range(len(gradients)):
        total += gradients[index] * gradients[index]
    return float(total)


@compiled
def _adam(net: Dense, settings: Settings, norm: float, number: int) -> None:
    """Clip the gradient, and take Adam's step of this number (Kingma and Ba, 2015)."""
    size, f = net.size, np.float32
    weights, gradients = net.memory[:size], net.memory[size : 2 * size]
    firsts, seconds = net.memory[2 * size : 3 * size], net.memory[3 * size : 4 * size]
    clipping = f(min(settings.max_grad_norm / (norm + 1e-6), 1.0))
    rate = f(settings.learning_rate / (1 - _FIRST_DECAY ** float(number)))
    unbiasing = f(1 / math.sqrt(1 - _SECOND_DECAY ** float(number)))
    for index in range(size):
        gradient = gradients[index] * clipping
        first = firsts[index] + f(1 - _FIRST_DECAY) * (gradient - firsts[index])
        second = f(_SECOND_DECAY) * seconds[index] + f(1 - _SECOND_DECAY) * gradient * gradient
        firsts[index], seconds[index] = first, second
        weights[index] -= rate * first / (np.sqrt(second) * unbiasing + f(_EPSILON))
