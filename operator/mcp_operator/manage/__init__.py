"""What a person does to servers, with that person's own Kubernetes credentials."""
