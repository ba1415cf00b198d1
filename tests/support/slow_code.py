"""A network that is slow to train."""

import time

import torch


class Heavy(torch.nn.Module):
    """An encoder whose update takes `seconds`, as a large network's does on a CPU."""

    def __init__(self, shapes, seconds=4.0):
        super().__init__()
        self.layer, self.seconds = torch.nn.Linear(shapes["observation"][0], 16), seconds

    def forward(self, observation):
        features = self.layer(observation["observation"]).relu()
        if features.requires_grad and len(features) > 1:
            features.register_hook(lambda _: time.sleep(self.seconds))
        return features
