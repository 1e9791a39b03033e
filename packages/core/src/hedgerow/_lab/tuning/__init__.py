"""Searching for settings, on Optuna."""
