"""The command line: flags, terminal output and exit statuses."""
