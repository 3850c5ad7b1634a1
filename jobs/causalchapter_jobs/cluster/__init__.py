"""Starts or joins Ray, and inspects its hardware. Only this package uses Ray's private names."""
