"""Reads an image's entrypoint from its registry. This runs in the server's pod, and never in the operator's."""
