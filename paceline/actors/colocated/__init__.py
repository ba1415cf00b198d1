"""Collecting in a learner's own process, where steps are tensors that stay on its device."""
