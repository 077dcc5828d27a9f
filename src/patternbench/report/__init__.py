"""Loading, ranking and formatting of the results that are committed to git."""
