"""The side that faces clients: HTTP, sessions, routes, and translation between protocol eras.

Start reading at `pipeline`, which lists the steps of a request. Access is checked in `access`.
"""
