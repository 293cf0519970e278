"""Pure: from rows to file text, and the judgement of a file that is already there."""
