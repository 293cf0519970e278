"""One module per family of files. Each turns parsed data into drafts."""
