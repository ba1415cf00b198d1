"""What lets any algorithm remember: the recurrent layer, and training on sequences."""
