"""The public contract: both kinds, their conditions, and every name that users depend on."""
