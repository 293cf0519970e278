"""Changing a profile's servers as one step: checked first, one writer at a time, and undone if it fails midway."""
