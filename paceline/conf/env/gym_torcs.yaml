id: paceline/GymTorcs-v0
