"""Parses subtitle files into sentences."""
