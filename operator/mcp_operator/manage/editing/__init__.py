"""The one editor behind the CLI and the panel. An edit is planned in full, as changes to specs, and then stored."""
