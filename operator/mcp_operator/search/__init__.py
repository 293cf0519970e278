"""Ranks tools for a query. The gateway, the CLI and the panel share it, so they agree on what comes first."""
