"""The page on which people check and correct chapters."""
