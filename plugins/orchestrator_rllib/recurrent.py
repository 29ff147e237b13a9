"""`algo.memory=lstm`: RLlib's connectors give this module sequences, and carry its state."""

from typing import Any

import numpy as np
import torch
from ray.rllib.core.columns import Columns
from torch import Tensor, nn

from orchestrator.toolkit.networks import masked, split_masks
from orchestrator_rllib.modules import ActorCritic, Batch, with_spread

LONGEST_SEQUENCE = 32
"""Steps that a gradient reaches back. Shorter episodes are padded to this."""


class Recurrent(ActorCritic):
    def _network(self, outputs: int, is_critic: bool = False) -> nn.Sequential:
        (encoder, size), units = self._encoder(), self._algo.memory_size
        memory = nn.Sequential(encoder, nn.LSTM(size, units, batch_first=True))
        return memory + self._dense(units, outputs, is_critic)

    def get_initial_state(self) -> dict[str, Any]:
        """The hidden state and the cell state of each network."""
        return {
            name: np.zeros((2, self._algo.memory_size), np.float32) for name in ("actor", "critic")
        }

    def _run(self, name: str, batch: Batch) -> tuple[Tensor, Tensor]:
        """A network's outputs for each sequence and step, and its state after them."""
        encoder, lstm, *layers = getattr(self, name)
        inputs = self._inputs(batch[Columns.OBS])
        features = encoder(inputs.flatten(0, 1)).unflatten(0, inputs.shape[:2])
        before = batch[Columns.STATE_IN][name].transpose(0, 1).contiguous()
        values, after = lstm(features, (before[:1], before[1:]))
        for layer in layers:
            values = layer(values)
        return values, torch.cat(after).transpose(0, 1)

    def _forward_train(self, batch: Batch, **kwargs: Any) -> Batch:
        outputs, state = self._run("actor", batch)
        outputs = masked(outputs, split_masks(self._spaces, batch[Columns.OBS])[1])
        inputs = with_spread(outputs, self.log_std)
        return {Columns.ACTION_DIST_INPUTS: inputs, Columns.STATE_OUT: {"actor": state}}

    def _forward(self, batch: Batch, **kwargs: Any) -> Batch:
        outputs = self._forward_train(batch)
        outputs[Columns.STATE_OUT]["critic"] = self._run("critic", batch)[1]
        return outputs

    def compute_values(self, batch: Batch, embeddings: Any = None) -> Tensor:
        return self._run("critic", batch)[0].squeeze(-1)

    def best_actions(self, batch: Batch) -> Tensor:
        """The rows are the steps of one episode."""
        observations = batch[Columns.OBS]
        state = {
            k: torch.from_numpy(x[None]).to(observations.device)
            for k, x in self.get_initial_state().items()
        }
        return super().best_actions({Columns.OBS: observations[None], Columns.STATE_IN: state})[0]
