"""Decides what access rules grant. The gateway enforces these decisions, and the CLI and the panel explain them."""
