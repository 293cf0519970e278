"""Servers that a person signs in to: which login they may use, and how its tokens are refreshed."""
