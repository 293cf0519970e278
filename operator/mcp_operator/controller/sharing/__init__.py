"""Servers that are shared with other namespaces: `share` on one side, and `serverRef` on the other."""
