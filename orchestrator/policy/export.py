"""A policy as one ONNX model, from raw observations to the env's own actions."""

import math
from typing import Any

import numpy as np
import onnx

from orchestrator.policy.layout import (
    ActionDecoder,
    Array,
    Layout,
    encoded_shape,
    one_hot_plan,
    parts,
)
from orchestrator.policy.onnx_graph import Graph, session
from orchestrator.policy.policy import Policy
from orchestrator.policy.preprocessing import CLIP
from orchestrator.support.errors import RunError

TOLERANCE = 1e-4
"""Of a Box action's range. ONNX computes in float32."""


def _ints(*values: int) -> Array:
    return np.array(values, np.int64)


def as_onnx(policy: Policy) -> onnx.ModelProto:
    graph, preprocessing = Graph(), policy.preprocessing
    value = _encoded(graph, preprocessing.layout)
    if preprocessing.frame_stack > 1:
        value = _stacked(graph, value, policy)
    if (moments := preprocessing.moments) is not None:
        # In float64, like the policy: a large mean would swamp a small deviation.
        value = graph.add("Sub", graph.cast(value, np.float64), moments.mean)
        value = graph.cast(graph.add("Div", value, moments.deviation), np.float32)
        value = graph.add("Clip", value, np.float32(-CLIP), np.float32(CLIP))
    elif preprocessing.gives_bytes:
        value = graph.add("Div", value, np.float32(255))
    outputs = graph.layers(value, policy.network.actor, "actor")
    layout = policy.action_layout
    actions = graph.cast(_actions(graph, outputs, policy), layout["dtype"])
    actions = graph.add("Reshape", actions, _ints(-1, *layout["shape"]))
    graph.output("action", actions, layout["dtype"], layout["shape"])
    model = graph.model()
    model.producer_name, model.model_version = "orchestrator", 1
    onnx.checker.check_model(model, full_check=True)
    return model


def _encoded(graph: Graph, layout: Layout) -> str:
    columns = []
    for name, part, _ in parts(layout, None):
        value = graph.input(name, part["dtype"], part["shape"])
        if part["kind"] == "image":
            return _image(graph, graph.cast(value, np.float32), part)
        value = graph.add("Reshape", value, _ints(-1, math.prod(part["shape"])))
        if "clip" in part:
            low, high = np.array(part["clip"], np.float64)
            value = graph.add("Min", graph.add("Max", graph.cast(value, np.float64), low), high)
        if part["kind"] == "discrete":
            sources, matches = one_hot_plan(part)
            value = graph.add("Gather", graph.cast(value, np.int64), sources, axis=1)
            value = graph.add("Equal", value, matches)
        value = graph.cast(value, np.float32)
        if "gain" in part:
            value = graph.add("Mul", value, np.float32(part["gain"]))
        columns.append(value)
    return graph.add("Concat", *columns, axis=1)


def _image(graph: Graph, value: str, layout: Layout) -> str:
    if len(layout["shape"]) == 2:
        value = graph.add("Unsqueeze", value, _ints(1))
    elif not layout["channels_first"]:
        value = graph.add("Transpose", value, perm=[0, 3, 1, 2])
    if "gain" in layout:
        value = graph.add("Mul", value, np.float32(layout["gain"]))
        value = graph.add("Min", value, np.float32(255))
    is_bytes = layout["dtype"] == "uint8"
    return value if is_bytes else graph.add("Div", value, np.float32(layout["scale"]))


def _stacked(graph: Graph, newest: str, policy: Policy) -> str:
    shape, frames = policy.preprocessing.shape, policy.preprocessing.frame_stack
    state = graph.input("state", np.float32, shape)
    starts = graph.input("episode_start", np.bool_, [])
    first = encoded_shape(policy.preprocessing.layout)[0]
    older = graph.add("Slice", state, _ints(first), _ints(shape[0]), _ints(1))
    value = graph.add(
        "Where",
        graph.add("Reshape", starts, _ints(-1, *[1] * len(shape))),
        graph.add("Concat", *[newest] * frames, axis=1),
        graph.add("Concat", older, newest, axis=1),
    )
    graph.output("next_state", value, np.float32, shape)
    return value


def _actions(graph: Graph, outputs: str, policy: Policy) -> str:
    decoder = ActionDecoder(policy.action_layout)
    if decoder.is_box:
        if policy.network.head == "squashed_gaussian":
            outputs = graph.add("Tanh", outputs)
        low, high = decoder.low.astype(np.float32), decoder.high.astype(np.float32)
        scaled = graph.add("Add", graph.add("Mul", outputs, (high - low) / 2), (high + low) / 2)
        return graph.add("Min", graph.add("Max", scaled, low), high)
    chosen, start = [], 0
    for count in policy.action_layout["counts"]:
        own = graph.add("Slice", outputs, _ints(start), _ints(start + count), _ints(1))
        chosen.append(graph.add("ArgMax", own, axis=1))
        start += count
    return graph.add("Add", graph.add("Concat", *chosen, axis=1), decoder.starts.astype(np.int64))


def verify(
    model: onnx.ModelProto, policy: Policy, rows: int = 64, steps: int = 8
) -> tuple[int, float]:
    """Run both on a stream of made-up observations. Returns their count and the largest gap."""
    runtime, rng = session(model), np.random.default_rng(0)
    preprocessing, decoder = policy.preprocessing, ActionDecoder(policy.action_layout)
    state, frames, gaps = None, np.zeros((rows, *preprocessing.shape), np.float32), []
    for step in range(steps):
        starts = (rng.random(rows) < 0.3) | (step == 0)
        observations = _made_up(preprocessing.layout, rows, rng)
        feed = {name: values for name, _, values in parts(preprocessing.layout, observations)}
        if preprocessing.frame_stack > 1:
            feed |= {"state": frames, "episode_start": starts}
        names = [output.name for output in runtime.get_outputs()]
        answer = dict(zip(names, runtime.run(None, feed), strict=True))
        decision = policy.act(observations, state, starts)
        state, frames = decision.state, answer.get("next_state", frames)
        gap = np.abs(answer["action"].astype(float) - decision.actions).reshape(rows, -1)
        gaps.append(
            (gap / np.maximum(decoder.high - decoder.low, 1e-30) if decoder.is_box else gap).max(1)
        )
    # Rounding may tip a tie between two discrete actions, but not twice in a few hundred.
    worst = float(np.sort(np.concatenate(gaps))[-1 if decoder.is_box else -2])
    if not worst <= TOLERANCE:
        raise RunError(f"The ONNX model's actions differ from the policy's by {worst:.2g}.")
    return rows * steps, float(np.max(gaps))


def _made_up(layout: Layout, rows: int, rng: np.random.Generator) -> Any:
    if "parts" in layout:
        pairs = zip(layout["keys"], layout["parts"], strict=True)
        return {key: _made_up(part, rows, rng) for key, part in pairs}
    shape = (rows, *layout["shape"])
    if layout["kind"] == "discrete":
        counts = layout["counts"]
        values = rng.integers(counts, size=(rows, len(counts))) + np.array(layout["starts"])
    elif layout["kind"] == "image":
        values = rng.uniform(0, layout["scale"] + ("gain" in layout), shape)
    elif np.dtype(layout["dtype"]).kind == "f":
        values = rng.normal(size=shape)
    else:
        values = rng.integers(2, size=shape)
    return values.reshape(shape).astype(layout["dtype"])
