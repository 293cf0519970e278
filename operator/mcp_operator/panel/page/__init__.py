"""`/api/panel/`: the routes of the page, one module for each view. Their shapes may change with the page."""

from mcp_operator.panel.page import editing, files, importing, login, manifest, overview, search, tools

ROUTES = [
    route for view in (editing, files, importing, login, manifest, overview, search, tools) for route in view.routes
]
