"""The heal annotation: what each mode does, and the receipts that make it act once."""
