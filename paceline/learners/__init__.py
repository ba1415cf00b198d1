"""One folder per algorithm, and the networks, optimiser and training loop that they share."""
