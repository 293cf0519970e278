"""Other tools' config files, turned into McpServers."""
