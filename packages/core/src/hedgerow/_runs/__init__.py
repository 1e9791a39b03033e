"""A trained run: its folder, and what can be asked of it."""
