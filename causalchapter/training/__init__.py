"""Training the segmenter, the title generator, or both under equation 11."""
