"""Runs a stage in a subprocess, so that a crash or a hang fails only one video."""
