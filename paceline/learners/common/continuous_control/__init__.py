"""What TD3, TD7, SAC and FlashSAC share: their settings, twin critics and warm-up."""
