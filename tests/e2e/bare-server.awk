# The least that passes for an MCP server, for an image with no libc. Its one tool, `env`, tells PYTHONHOME,
# and then the variable `suffix`.
function reply(body) {
    printf "{\"jsonrpc\":\"2.0\",%s,%s}\n", id, body
    fflush()
}

match($0, /"id": ?("[^"]*"|[0-9]+)/) {
    id = substr($0, RSTART, RLENGTH)
    if (/"initialize"/)
        reply("\"result\":{\"protocolVersion\":\"2025-11-25\",\"capabilities\":{\"tools\":{}},\"serverInfo\":{\"name\":\"bare\",\"version\":\"1\"}}")
    else if (/"tools\/list"/)
        reply("\"result\":{\"tools\":[{\"name\":\"env\",\"inputSchema\":{\"type\":\"object\"}}]}")
    else if (/"tools\/call"/)
        reply("\"result\":{\"content\":[{\"type\":\"text\",\"text\":\"" ENVIRON["PYTHONHOME"] suffix "\"}]}")
    else if (/"ping"/)
        reply("\"result\":{}")
    else
        reply("\"error\":{\"code\":-32601,\"message\":\"Method not found\"}")
}
