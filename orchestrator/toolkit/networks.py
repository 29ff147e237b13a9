"""For a backend that takes encoders and masks. It imports torch."""

from orchestrator.networks.encoders import CombinedCnn as CombinedCnn
from orchestrator.networks.encoders import UserEncoder as UserEncoder
from orchestrator.networks.encoders import check_actor as check_actor
from orchestrator.networks.encoders import check_encoder as check_encoder
from orchestrator.networks.encoders import nature_cnn as nature_cnn
from orchestrator.networks.inputs import encoder_space as encoder_space
from orchestrator.networks.inputs import masked as masked
from orchestrator.networks.inputs import split_masks as split_masks
from orchestrator.policy.tracing import evaluating as evaluating
