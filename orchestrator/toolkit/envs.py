"""For a plugin that writes a batch of envs, or plays cases. It imports Gymnasium."""

from orchestrator.envs.batch import add_info as add_info
from orchestrator.envs.masks import mask_row as mask_row
from orchestrator.envs.masks import mask_size_of as mask_size_of
from orchestrator.envs.masks import offered_mask as offered_mask
from orchestrator.envs.snapshots import check_picklable as check_picklable
from orchestrator.evaluation.fit import check_fit as check_fit
from orchestrator.evaluation.sampling import sample_group as sample_group
from orchestrator.evaluation.scoring import evaluate as evaluate
from orchestrator.evaluation.scoring import outcomes_of_rule as outcomes_of_rule
from orchestrator.policy.layout import Array as Array
from orchestrator.support.nests import each_array as each_array
from orchestrator.support.nests import take as take
