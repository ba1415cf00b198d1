"""Twin delayed deep deterministic policy gradient, or TD3 (Fujimoto et al. 2018)."""
