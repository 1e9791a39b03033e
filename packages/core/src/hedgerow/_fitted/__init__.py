"""A fitted value, and the one function from it, a store and the shown labels to outputs."""
