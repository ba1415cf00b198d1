"""FlashSAC (github.com/Holiday-Robot/FlashSAC): SAC with normalised networks and distributional critics."""
