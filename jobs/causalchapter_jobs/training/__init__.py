"""The parts of the `train` command."""
