"""`/api/panel/`: the routes of the page, one module for each view. Their shapes may change with the page."""

from mcp_operator.panel.page import (
    agents,
    calls,
    editing,
    files,
    importing,
    login,
    manifest,
    overview,
    search,
    tools,
    trying,
)

_VIEWS = (agents, calls, editing, files, importing, login, manifest, overview, search, tools, trying)
ROUTES = [route for view in _VIEWS for route in view.routes]
