id: paceline/Torcs-v0
kwargs:
  track: g-track-1
  start: rolling
  sensors: [angle, trackPos, speedX, speedY, yawRate, rpm, lastSteer, track, curvature]
