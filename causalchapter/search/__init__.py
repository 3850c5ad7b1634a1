"""Finding chapters across an archive, by meaning and by exact term."""
