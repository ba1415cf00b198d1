"""What TD3 and SAC share: their settings, twin critics and warm-up."""
