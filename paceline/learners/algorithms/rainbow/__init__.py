"""Rainbow (Hessel et al. 2018), distributed as in Ape-X (Horgan et al. 2018)."""
