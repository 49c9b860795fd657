"""The rules of both policy packs."""
