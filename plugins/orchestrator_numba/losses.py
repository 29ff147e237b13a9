"""PPO's losses on a minibatch and their gradients, as Stable-Baselines3 defines them."""

import math
from typing import Any, NamedTuple

from orchestrator_numba.actions import Ints, normalise, prepare_gaussian
from orchestrator_numba.compiling import compiled
from orchestrator_numba.dense import CHUNK, Dense, backward, forward
from orchestrator_numba.products import Floats


class Rollout(NamedTuple):
    """A row for each step."""

    inputs: Floats
    critic_inputs: Floats
    masks: Floats
    drawn: Floats
    """The actions, and then their log-probability."""
    advantages: Floats
    returns: Floats
    counts: Ints


class Settings(NamedTuple):
    learning_rate: float
    clip_range: float
    entropy_coefficient: float
    value_coefficient: float
    max_grad_norm: float
    kl_limit: float
    minibatch_size: int


@compiled
def value_loss(critic: Dense, rollout: Rollout, rows: Ints, settings: Settings) -> float:
    last: Any = critic.layers[-1]
    memory, total, weight = critic.memory, 0.0, 2 * settings.value_coefficient / len(rows)
    for top in range(0, len(rows), CHUNK):
        chunk = rows[top : top + CHUNK]
        forward(critic, rollout.critic_inputs, chunk)
        for index in range(len(chunk)):
            error = memory[last.values + index * last.width] - rollout.returns[chunk[index]]
            memory[last.slopes + index * last.width] = weight * error
            total += error * error
        backward(critic, len(chunk))
    return total / len(rows)


@compiled
def policy_loss(
    actor: Dense, rollout: Rollout, rows: Ints, settings: Settings
) -> tuple[float, float, float]:
    """The clipped loss, the entropy and an estimate of the KL divergence."""
    last: Any = actor.layers[-1]
    memory, counts, share = actor.memory, rollout.counts, 1 / len(rows)
    width, scratch = rollout.drawn.shape[1] - 1, memory[actor.scratch :]
    mean, scale = _standardising(rollout.advantages, rows)
    loss = entropy = divergence = 0.0
    bonus, spread_slopes = settings.entropy_coefficient * share, memory[actor.size + actor.extra :]
    for top in range(0, len(rows), CHUNK):
        chunk = rows[top : top + CHUNK]
        forward(actor, rollout.inputs, chunk)
        peak = 0.0 if len(counts) else prepare_gaussian(actor, width)
        for index in range(len(chunk)):
            row, at = chunk[index], index * last.width
            outputs, slopes = memory[last.values + at :], memory[last.slopes + at :]
            drawn = rollout.drawn[row]
            log_probability, first = peak, 0
            if len(counts):
                normalise(outputs, rollout.masks[row], counts, slopes)
                for action in range(width):
                    log_probability += outputs[first + int(drawn[action])]
                    first += counts[action]
            else:
                for action in range(width):
                    outputs[action] = (drawn[action] - outputs[action]) * scratch[action]
                    log_probability -= outputs[action] ** 2 / 2

            change = log_probability - drawn[width]
            ratio, advantage = math.exp(change), (rollout.advantages[row] - mean) * scale
            held = min(max(ratio, 1 - settings.clip_range), 1 + settings.clip_range)
            is_free = not advantage * held < advantage * ratio
            loss -= advantage * (ratio if is_free else held)
            divergence += ratio - 1 - change
            # The slope of the loss in the log-probability.
            pull = -advantage * ratio * share if is_free else 0.0

            if len(counts):
                entropy += _categorical_slopes(outputs, slopes, drawn, counts, pull, bonus)
            else:
                entropy += width / 2 - peak
                for action in range(width):
                    slopes[action] = pull * outputs[action] * scratch[action]
                    spread_slopes[action] += pull * (outputs[action] ** 2 - 1) - bonus
        backward(actor, len(chunk))
    return loss * share, entropy * share, divergence * share


@compiled
def _categorical_slopes(
    logs: Floats, slopes: Floats, drawn: Floats, counts: Ints, pull: float, bonus: float
) -> float:
    """`slopes` holds the probabilities until they are replaced. Gives the entropy."""
    first, total = 0, 0.0
    for action in range(len(counts)):
        entropy = 0.0
        for index in range(first, first + counts[action]):
            entropy -= slopes[index] * logs[index]
        for index in range(first, first + counts[action]):
            slopes[index] *= bonus * (logs[index] + entropy) - pull
        slopes[first + int(drawn[action])] += pull
        first, total = first + counts[action], total + entropy
    return total


@compiled
def _standardising(advantages: Floats, rows: Ints) -> tuple[float, float]:
    """What to subtract from the advantages, and then to multiply them by."""
    if len(rows) < 2:
        return 0.0, 1.0
    mean = squares = 0.0
    for row in rows:
        mean += advantages[row] / len(rows)
    for row in rows:
        squares += (advantages[row] - mean) ** 2
    return mean, 1 / (math.sqrt(squares / (len(rows) - 1)) + 1e-8)
