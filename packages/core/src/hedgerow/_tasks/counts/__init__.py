"""Rules on how many members of a hyperedge have each class, and the labellings that keep them."""
