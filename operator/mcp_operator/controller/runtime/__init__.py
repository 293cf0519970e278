"""Where servers and gateways run: in pods, or in the operator's own process."""
