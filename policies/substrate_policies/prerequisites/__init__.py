"""All that Substrate cannot run without."""

from substrate_policies.prerequisites import (
    cluster,
    database,
    install,
    node_pools,
    options,
    snapshots,
    workers,
)

TOPICS = tuple(
    each.topic for each in (cluster, node_pools, workers, snapshots, database, install, options)
)
