"""Watch, cache, decide, write."""
