"""The machinery that runs a learner's updates quickly, on the CPU or a GPU."""
