"""From a command line and config files to a checked plan."""
