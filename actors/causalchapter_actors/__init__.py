"""One thin Ray Data callable for each stage."""
