"""Runs a language model: engines, KV cache, chat template, adapters and loading."""
