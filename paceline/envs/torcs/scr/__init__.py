"""A client and a server for the Simulated Car Racing (SCR) protocol."""
