"""Chapter boundary detection (paper, sections 3.2, 3.3 and A.1)."""
