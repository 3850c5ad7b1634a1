"""The types that stages pass to each other."""
