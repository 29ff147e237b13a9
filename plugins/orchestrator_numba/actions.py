"""Draws actions from an actor's outputs, and gives the slopes of their log-probability.

`counts` has the choices of each discrete action. If it is empty, the actions are Gaussian, and the
actor's extra parameters are the logarithms of their deviations. A mask with no columns allows all.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from orchestrator_numba.compiling import compiled, entry_point
from orchestrator_numba.dense import CHUNK, Dense, forward
from orchestrator_numba.products import Floats

Ints = NDArray[np.int64]
_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2
_FORBIDDEN = -1e8


@compiled
def normalise(logits: Floats, mask: Floats, counts: Ints, chances: Floats) -> None:
    """Turn each action's logits into log-probabilities, and fill in the probabilities."""
    for index in range(len(mask)):
        if not mask[index]:
            logits[index] = _FORBIDDEN
    first = 0
    for count in counts:
        highest, total = logits[first], 0.0
        for index in range(first + 1, first + count):
            highest = max(highest, logits[index])
        for index in range(first, first + count):
            logits[index] -= highest
            chances[index] = math.exp(logits[index])
            total += chances[index]
        level = math.log(total)
        for index in range(first, first + count):
            logits[index] -= level
            chances[index] /= total
        first += count


@compiled
def prepare_gaussian(actor: Dense, count: int) -> float:
    """Put the inverse deviations in the scratch. Gives the log-probability of the mean."""
    peak = 0.0
    for index in range(count):
        log_std = actor.memory[actor.extra + index]
        actor.memory[actor.scratch + index] = math.exp(-log_std)
        peak -= log_std + _LOG_ROOT_TWO_PI
    return peak


@entry_point
def draw(
    actor: Dense, counts: Ints, inputs: Floats, masks: Floats, rows: Ints, drawn: Floats
) -> None:
    """`drawn` has a row of noise for each input: normal, or for discrete actions uniform.

    That becomes the actions, and the column after them their log-probability.
    """
    last: Any = actor.layers[-1]
    width, scratch = drawn.shape[1] - 1, actor.memory[actor.scratch :]
    peak = 0.0 if len(counts) else prepare_gaussian(actor, width)
    for top in range(0, len(inputs), CHUNK):
        forward(actor, inputs, rows[top : min(top + CHUNK, len(inputs))])
        for row in range(top, min(top + CHUNK, len(inputs))):
            outputs, own = actor.memory[last.values + (row - top) * last.width :], drawn[row]
            log_probability, first = peak, 0
            if len(counts):
                normalise(outputs, masks[row], counts, scratch)
            for index in range(width):
                if len(counts):
                    choice, left = 0, own[index]
                    # Rounding may leave the probabilities' sum below 1. The last allowed option
                    # then gets the rest.
                    for option in range(counts[index]):
                        if left >= 0 and scratch[first + option] > 0:
                            choice, left = option, left - scratch[first + option]
                    own[index] = choice
                    log_probability += outputs[first + choice]
                    first += counts[index]
                else:
                    log_probability -= own[index] ** 2 / 2
                    own[index] = outputs[index] + own[index] / scratch[index]
            own[width] = log_probability


@entry_point
def outputs_of(net: Dense, inputs: Floats, rows: Ints, outputs: Floats) -> None:
    last: Any = net.layers[-1]
    for top in range(0, len(inputs), CHUNK):
        forward(net, inputs, rows[top : min(top + CHUNK, len(inputs))])
        for row in range(top, min(top + CHUNK, len(inputs))):
            for column in range(last.outputs):
                outputs[row, column] = net.memory[last.values + (row - top) * last.width + column]
