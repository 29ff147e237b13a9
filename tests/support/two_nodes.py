"""A Ray cluster of two nodes with one slot each, on loopback, until standard input closes."""

import sys

from orchestrator_rllib.cluster import prepare
from orchestrator_rllib.internals import drop_api_server

prepare(None)
drop_api_server()

from ray.cluster_utils import Cluster  # noqa: E402

size = {"num_cpus": 1, "object_store_memory": 200_000_000}
cluster = Cluster(initialize_head=True, head_node_args={**size, "gcs_server_port": 6399})
cluster.add_node(**size)
print("ready", flush=True)
sys.stdin.read()
cluster.shutdown()
