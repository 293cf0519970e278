"""Pure builders of the objects that run bridges and gateways in a cluster."""
