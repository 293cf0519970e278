"""One module per client. Each turns a row into its own piece of the file, so that pieces can be cached."""
