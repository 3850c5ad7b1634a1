"""Chapter titling (paper, sections 3.4 and C.7)."""
