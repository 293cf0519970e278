"""The side that faces clients: HTTP, sessions, routes, and translation between protocol eras."""
