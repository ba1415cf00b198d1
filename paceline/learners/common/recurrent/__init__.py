"""What lets any algorithm remember: a policy that carries the state, and training on sequences."""
