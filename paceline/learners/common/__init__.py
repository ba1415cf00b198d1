"""The networks, optimiser, normalisers and estimators that the algorithms share."""
