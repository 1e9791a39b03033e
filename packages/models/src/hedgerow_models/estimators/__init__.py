"""Models that are fitted in one call, on a table with a row for each item."""
