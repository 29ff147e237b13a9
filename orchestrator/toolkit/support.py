"""For any plugin: messages, files, settings and the machine. It imports no heavy library."""

from orchestrator.roles.algorithms import Count as Count
from orchestrator.roles.algorithms import Positive as Positive
from orchestrator.roles.algorithms import Share as Share
from orchestrator.roles.backend import choose_device as choose_device
from orchestrator.roles.labelled import LabelledCase as LabelledCase
from orchestrator.roles.task import FIRST_SEED as FIRST_SEED
from orchestrator.roles.task import MAX_CASES as MAX_CASES
from orchestrator.support.children import ending as ending
from orchestrator.support.errors import closest as closest
from orchestrator.support.errors import unknown as unknown
from orchestrator.support.errors import warn_once as warn_once
from orchestrator.support.files import check_format as check_format
from orchestrator.support.files import read_json as read_json
from orchestrator.support.files import write_atomically as write_atomically
from orchestrator.support.files import write_json as write_json
from orchestrator.support.installed import install_line as install_line
from orchestrator.support.installed import require as require
from orchestrator.support.machine import cache_root as cache_root
from orchestrator.support.machine import threads as threads
from orchestrator.support.names import locate as locate
from orchestrator.support.numba_cache import guard_numba_cache as guard_numba_cache
from orchestrator.support.resumable import Resumable as Resumable
from orchestrator.support.terminal import print_table as print_table
from orchestrator.support.typed import build_settings as build_settings
from orchestrator.support.typed import setting_types as setting_types
