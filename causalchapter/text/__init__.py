"""Decoding, parsing, timestamps, words and languages."""
