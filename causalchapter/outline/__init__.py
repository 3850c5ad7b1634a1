"""Lets an LLM read a whole lecture and choose its chapters, titles and prerequisites."""
