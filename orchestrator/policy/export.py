"""A policy as one ONNX model, from raw observations to the env's own actions."""

import math

import numpy as np
import onnx

from orchestrator.policy.layout import (
    ActionDecoder,
    Array,
    Layout,
    encoded_shape,
    mask_size,
    one_hot_plan,
    parts,
)
from orchestrator.policy.made_up import made_up_masks, made_up_observations
from orchestrator.policy.onnx_graph import Graph, session
from orchestrator.policy.policy import MASK_KEY, Policy
from orchestrator.policy.preprocessing import CLIP
from orchestrator.support.errors import RunError

TOLERANCE = 1e-4
"""The error allowed, as a share of a Box action's range, since ONNX computes in float32."""
_ZERO, _LOWEST = np.float32(0), np.float32(-np.inf)


def _ints(*values: int) -> Array:
    return np.array(values, np.int64)


def as_onnx(policy: Policy) -> onnx.ModelProto:
    graph, preprocessing = Graph(), policy.preprocessing
    value = _encoded(graph, preprocessing.layout)
    encoder = policy.network.encoder
    is_stacked, memory_size = preprocessing.frame_stack > 1, policy.network.memory_size
    state = graph.input("state", np.float32, preprocessing.shape) if is_stacked else ""
    starts = graph.input("episode_start", np.bool_, []) if is_stacked or memory_size else ""
    if is_stacked:
        value = _stacked(graph, value, state, starts, policy)
    if (moments := preprocessing.moments) is not None:
        # In float64, like the policy: a large mean would swamp a small deviation.
        value = graph.add("Sub", graph.cast(value, np.float64), moments.mean)
        value = graph.cast(graph.add("Div", value, moments.deviation), np.float32)
        value = graph.add("Clip", value, np.float32(-CLIP), np.float32(CLIP))
    elif preprocessing.gives_bytes:
        value = graph.add("Div", value, np.float32(255))
    if encoder:
        memory = graph.input("memory", np.float32, [memory_size]) if memory_size else None
        if memory:
            memory = graph.add("Where", graph.add("Unsqueeze", starts, _ints(1)), _ZERO, memory)
        value, *next_memory = graph.encoder(encoder, value, memory)
        for output in next_memory:
            graph.output("next_memory", output, np.float32, [memory_size])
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


def _stacked(graph: Graph, newest: str, state: str, starts: str, policy: Policy) -> str:
    shape, frames = policy.preprocessing.shape, policy.preprocessing.frame_stack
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
    choices = sum(policy.action_layout["counts"])
    if len(policy.network.actor[-1].bias) > choices:  # quantiles
        outputs = graph.add("Reshape", outputs, _ints(0, -1, choices))
        outputs = graph.add("ReduceMean", outputs, axes=[1], keepdims=0)
    if mask_size(policy.action_layout):
        outputs = graph.add("Where", graph.input(MASK_KEY, np.bool_, [choices]), outputs, _LOWEST)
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
    state, gaps, names = None, [], [output.name for output in runtime.get_outputs()]
    shapes = {value.name: value.shape for value in runtime.get_inputs()}
    carried = {
        name: np.zeros((rows, *shapes[name][1:]), np.float32)
        for name in shapes.keys() & {"state", "memory"}
    }
    for step in range(steps):
        starts = (rng.random(rows) < 0.3) | (step == 0)
        observations, masks = (
            made_up_observations(policy, rows, rng),
            made_up_masks(policy, rows, rng),
        )
        feed = {name: values for name, _, values in parts(preprocessing.layout, observations)}
        feed |= {"episode_start": starts, MASK_KEY: masks, **carried}
        answer = dict(zip(names, runtime.run(None, {k: feed[k] for k in shapes}), strict=True))
        decision = policy.act(observations, state, starts, masks=masks)
        state, carried = decision.state, {name: answer[f"next_{name}"] for name in carried}
        gap = np.abs(answer["action"].astype(float) - decision.actions).reshape(rows, -1)
        gaps.append(
            (gap / np.maximum(decoder.high - decoder.low, 1e-30) if decoder.is_box else gap).max(1)
        )
    # Rounding may tip a tie between two discrete actions, but not twice in a few hundred.
    worst = float(np.sort(np.concatenate(gaps))[-1 if decoder.is_box else -2])
    if not worst <= TOLERANCE:
        raise RunError(f"The ONNX model's actions differ from the policy's by {worst:.2g}.")
    return rows * steps, float(np.max(gaps))
