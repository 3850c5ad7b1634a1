"""Scores for predicted chapters, each under the protocol that defines it."""
