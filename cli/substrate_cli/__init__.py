"""The substrate-infra command."""
