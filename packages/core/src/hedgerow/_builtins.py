"""Core's own plugins."""
