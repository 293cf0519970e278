#!/bin/sh
# Usage: npx.sh NPX ARGUMENT...
#
# Runs what npx would run, but after npm has exited. npm installs the package as usual, and then calls this same file as
# its script shell. That call prints the command and its environment, and the first call then runs them.
mcp_marker='# mcp-operator: what npx would run'

if [ "$1" = -c ]; then
  unset npm_config_script_shell
  [ "$npm_lifecycle_event" = npx ] || exec sh "$@" # a package's install script
  export MCP_OPERATOR_NPX_COMMAND="$2" PWD
  printf '%s\n' "$mcp_marker"
  export -p
  printf '%s\n' "$mcp_marker"
  exit
fi

mcp_printed=$(npm_config_script_shell=$0 "$@" </dev/null)
mcp_code=$?
printf '%s' "${mcp_printed%%"$mcp_marker"*}" >&2
case $mcp_code:$mcp_printed in
0:*"$mcp_marker"*"$mcp_marker"*) ;;
*) exit $mcp_code ;;
esac
mcp_printed=${mcp_printed#*"$mcp_marker"}
eval "${mcp_printed%"$mcp_marker"*}"
cd "$PWD" || exit
set -- "$MCP_OPERATOR_NPX_COMMAND"
unset MCP_OPERATOR_NPX_COMMAND
exec sh -c "$1"
