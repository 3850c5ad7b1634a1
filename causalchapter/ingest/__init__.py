"""Files in, a transcript and frames out."""
