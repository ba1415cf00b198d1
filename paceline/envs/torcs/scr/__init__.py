"""Both ends of the Simulated Car Racing protocol."""
