"""A small async layer over the Kubernetes client."""
