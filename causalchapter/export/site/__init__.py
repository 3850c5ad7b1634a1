"""The static site: `builder.py` writes it, and `page/` is what runs in the browser."""
