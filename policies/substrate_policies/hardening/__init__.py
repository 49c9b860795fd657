"""All that loses data or lets someone in."""

from substrate_policies.hardening import coverage

TOPICS = (coverage.topic,)
