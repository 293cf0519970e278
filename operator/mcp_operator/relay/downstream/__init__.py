"""The side that faces agents: HTTP, sessions, routes, and translation between protocol eras."""
