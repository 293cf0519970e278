"""Pure: from what was found to a status. The one write is in `write`."""
