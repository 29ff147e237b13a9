"""What torch backends do alike. Each passes its `torch`, which the core does not import."""

import io
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from orchestrator.support.pickling import Format1Unpickler


def prepare_torch(torch: Any, threads: int) -> None:
    torch.set_num_threads(threads)
    # These checks take a third of PPO's time on small networks, and the core looks for NaN itself.
    torch.distributions.Distribution.set_default_validate_args(False)


def write_torch_state(torch: Any, path: Path, state: dict[str, Any], device: Any) -> None:
    """Save the state, together with that of torch's random generators."""
    cuda = torch.cuda.get_rng_state() if device.type == "cuda" else None
    # Save to memory first, because torch's own error for a full disk does not name the cause.
    torch.save({**state, "torch": torch.get_rng_state(), "cuda": cuda}, content := io.BytesIO())
    path.write_bytes(content.getbuffer())


def read_torch_state(torch: Any, path: Path, device: Any) -> dict[str, Any]:
    """Undo `write_torch_state`. The random generators are set here."""
    reader = SimpleNamespace(__name__="pickle", Unpickler=Format1Unpickler)
    state: dict[str, Any] = torch.load(path, "cpu", reader, weights_only=False)
    torch.set_rng_state(state["torch"])
    if state["cuda"] is not None and device.type == "cuda":
        torch.cuda.set_rng_state(state["cuda"])
    return state
