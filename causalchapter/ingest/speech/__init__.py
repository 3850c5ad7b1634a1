"""Speech detection and recognition."""
