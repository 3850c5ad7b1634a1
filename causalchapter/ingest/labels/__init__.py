"""Reads the chapters that a lecture already has."""
