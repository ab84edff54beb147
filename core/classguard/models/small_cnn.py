"""A network small enough to train, search and bound on a laptop."""

from torch import nn


def small_cnn(classes: int, channels: int, size: tuple[int, int]) -> nn.Sequential:
    """Two strided convolutions and two linear layers, with ReLU between them."""
    height, width = size
    return nn.Sequential(
        nn.Conv2d(channels, 16, 4, stride=2, padding=1),
        nn.ReLU(),
        nn.Conv2d(16, 32, 4, stride=2, padding=1),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(32 * (height // 4) * (width // 4), 100),
        nn.ReLU(),
        nn.Linear(100, classes),
    )
