"""The dashboard and the hub's HTTP side."""
