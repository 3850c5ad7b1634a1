"""Persistent state, in a local directory or on S3."""
