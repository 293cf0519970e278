"""A tour of the product on a real API server that needs neither root nor Docker."""
