"""What TD3, TD7 and SAC share: their settings, twin critics and warm-up."""
