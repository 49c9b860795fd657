"""All that Substrate cannot run without."""

from substrate_policies.prerequisites import cluster

TOPICS = (cluster.topic,)
