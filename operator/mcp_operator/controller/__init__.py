"""The operator's control loops. Start reading at `handlers`."""
