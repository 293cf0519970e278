"""Keeping the rendered files of a profile: where they are, when they may be written, and what is saved first."""
