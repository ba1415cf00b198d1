"""The process that holds one simulator, and its owner's handle on it."""
