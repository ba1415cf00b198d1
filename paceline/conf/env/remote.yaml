id: paceline/Remote-v0
