"""Adaptive control of a network's lights, by rules from the literature.

Each gives a claim for every `[light, green]`. A light goes to the green with the highest, or in a
cycle goes on when any other's is higher than that of its own.
"""

from typing import NamedTuple

import numpy as np

from orchestrator_traffic.lights.control import sightings as column
from orchestrator_traffic.lights.control.controllers import Actuated, ScaledProgram
from orchestrator_traffic.lights.control.readings import HALTING_SPEED
from orchestrator_traffic.lights.control.scores import Weights, rule_scores
from orchestrator_traffic.lights.network.views import Views
from orchestrator_traffic.simulation.arrays import Floats, Ints

_USUAL = Weights()


class Pressure(NamedTuple):
    """Varaiya (2013). A movement weighs its queue, less the mean queue that its vehicles join at
    the next light. A green's pressure is the sum over its movements, and a half where they yield.
    """

    shortest: float = 0.0
    halting_only: bool = False
    metres: float = np.inf
    stickiness: float = 1.0

    def claims(self, views: Views, scene: int) -> Floats:
        rows = _within(views.sightings[scene], self.metres)
        rows = rows[rows[:, column.SPEED] < HALTING_SPEED] if self.halting_only else rows
        queues = _per_link(views, rows, rows[:, column.SHARE])
        after, onward = rows[:, [column.NEXT_LIGHT, column.NEXT_LINK]].T.astype(np.int64)
        joined = _per_link(views, rows, np.where(after >= 0, queues[after, onward], 0.0))
        return _per_green(views, np.maximum(queues - joined / np.maximum(queues, 1), 0.0))


class Greedy(NamedTuple):
    """RESCO's: the green with the most vehicles near its stop lines."""

    shortest: float = 0.0
    metres: float = 50.0
    stickiness: float = 1.0

    def claims(self, views: Views, scene: int) -> Floats:
        rows = _within(views.sightings[scene], self.metres)
        return _per_green(views, _per_link(views, rows, rows[:, column.SHARE]))


class Rule(NamedTuple):
    """See `scores`."""

    shortest: float = 0.0
    stickiness: float = 1.3
    moving_metres: float = _USUAL.moving_metres
    halted_metres: float = _USUAL.halted_metres
    per_minute: float = _USUAL.per_minute
    inside: float = _USUAL.inside
    spill: float = _USUAL.spill

    def claims(self, views: Views, scene: int) -> Floats:
        weights = Weights(*(float(getattr(self, name)) for name in Weights._fields))
        favour = views.favour(scene, self.stickiness)
        hindered = views.stuck[scene], views.crossing[scene]
        return rule_scores(views.sightings[scene], views.layout, *hindered, favour, weights)


Controller = Pressure | Greedy | Rule | Actuated | ScaledProgram


def actions_of(controller: Controller, views: Views, scene: int) -> Ints:
    if isinstance(controller, Actuated | ScaledProgram):
        return np.asarray(controller.wants_switch(views.readings(scene)), np.int64)
    phase, claims = views.signals.phase[scene], controller.claims(views, scene)
    own = claims[np.arange(len(phase)), phase] * controller.stickiness
    leaves = (claims.max(1) > own) & (views.signals.age[scene] >= controller.shortest)
    if views.signals.is_cyclic:
        return np.asarray(leaves, np.int64)
    return np.asarray(np.where(leaves, claims.argmax(1), phase))


def _within(rows: Floats, metres: float) -> Floats:
    return np.asarray(rows[rows[:, column.DISTANCE] <= metres])


def _per_link(views: Views, rows: Floats, values: Floats) -> Floats:
    sums = np.zeros(views.layout.entries.shape)
    np.add.at(sums, tuple(rows[:, [column.LIGHT, column.LINK]].T.astype(np.int64)), values)
    return sums


def _per_green(views: Views, weights: Floats) -> Floats:
    return np.asarray((views.layout.ranks * weights[:, None]).sum(2) / 2)
