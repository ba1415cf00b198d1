id: MinAtar/Breakout-v1
