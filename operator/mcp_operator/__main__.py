"""`python -m mcp_operator`, for starting this very installation whatever is on PATH."""

from mcp_operator.cli.main import main

main(prog_name="mcp-operator")
