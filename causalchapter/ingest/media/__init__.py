"""Decodes audio and video."""
