"""Groups the files of INPUT into lectures."""
