"""The browser panel and its two HTTP interfaces."""
