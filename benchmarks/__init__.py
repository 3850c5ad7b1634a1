"""Each stage beside its peer, in one run. `python -m benchmarks --help` lists them."""
