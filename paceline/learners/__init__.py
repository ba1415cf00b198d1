"""The algorithms, the parts that they share, and the machinery that runs their updates."""
