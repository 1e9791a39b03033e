"""Many runs at once, and pages about one: compare, reproduce, tune and report."""
