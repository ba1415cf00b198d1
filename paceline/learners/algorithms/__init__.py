"""Paceline's own algorithms, one in each folder.

In each, `config` holds the settings as plain data, and `builder` joins them to the policy and the learner.
A builder imports those two only when it is asked for them, so that the driver never loads torch.
"""
