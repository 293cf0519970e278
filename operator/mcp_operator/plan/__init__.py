"""Pure: from a namespace's resources to who gets which row, and who is refused and why."""
