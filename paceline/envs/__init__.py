"""Gymnasium factories, codecs and wrappers. Importing this package registers Paceline's own environments."""

from gymnasium import register

from paceline.envs.remote import REMOTE_ID

register(REMOTE_ID, entry_point="paceline.envs.remote.env:RemoteEnv")
register(
    "paceline/Torcs-v0",
    entry_point="paceline.envs.torcs.env:TorcsEnv",
    vector_entry_point="paceline.envs.torcs.vector:TorcsVectorEnv",
    # TorcsEnv checks its own actions and call order, and Gymnasium's two wrappers would slow every step.
    order_enforce=False,
    disable_env_checker=True,
)
register(
    "paceline/GymTorcs-v0", entry_point="paceline.envs.torcs.gym_torcs.env:GymTorcsEnv", nondeterministic=True
)
