"""The child process that holds one simulator, and the handle with which its owner calls it."""
