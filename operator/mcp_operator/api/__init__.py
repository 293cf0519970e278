"""The public contract: the kinds, their conditions, and every name that users depend on."""
