"""The browser panel: the routes of its page, and the two HTTP interfaces of DSH's plugins."""
