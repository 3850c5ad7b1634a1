"""Tensor code that several models share."""
