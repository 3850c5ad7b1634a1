"""The methods and their data. Nothing here imports Ray."""
