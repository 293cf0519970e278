"""The pods runner: every connection and every user's command lives in a pod of the user's own namespace."""
