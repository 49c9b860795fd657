"""All that loses data or lets someone in."""

from substrate_policies.hardening import (
    cluster,
    coverage,
    iam,
    network,
    node_pools,
    pods,
    redis,
    storage,
)

TOPICS = tuple(
    each.topic for each in (cluster, node_pools, storage, iam, network, redis, pods, coverage)
)
