id: ALE/Pong-v5
