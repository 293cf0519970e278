"""Detecting credentials, and keeping them out of what is shown or logged."""
