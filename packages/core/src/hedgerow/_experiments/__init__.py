"""Many runs at once: tuning and comparing."""
