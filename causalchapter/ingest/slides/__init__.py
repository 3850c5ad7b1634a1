"""Reads the text of the slides in a recording: frames to stills, stills to lines, and lines to slides."""
