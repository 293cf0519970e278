"""Pure: the Secrets, Deployments, Services and NetworkPolicies that run servers and gateways in a cluster."""
