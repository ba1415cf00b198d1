"""The dashboard, the HTML report and the hub's HTTP server."""
