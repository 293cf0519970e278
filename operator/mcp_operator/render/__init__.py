"""Pure: from rows to file text, and the check of an existing file for drift."""
