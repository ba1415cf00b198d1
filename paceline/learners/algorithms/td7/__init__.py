"""TD7 (Fujimoto et al. 2023): TD3 with learned state-action embeddings and loss-adjusted priorities."""
