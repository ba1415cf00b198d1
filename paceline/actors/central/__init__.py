"""Central inference: actors that only step environments, and the policy servers that choose their actions.

The two talk over plain sockets, because a Ray call for every step would cost more than the inference.
"""
