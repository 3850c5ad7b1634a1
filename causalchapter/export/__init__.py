"""Writes chapters in the formats of players and platforms."""
