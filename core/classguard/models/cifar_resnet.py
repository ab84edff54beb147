"""The CIFAR ResNets of He et al. 2015 (arXiv:1512.03385, section 4.2), depths 20 to 110."""

from torch import Tensor, nn
from torch.nn import functional

from classguard.models.settings import Shortcut


class Block(nn.Module):
    """Two convolutions beside a shortcut that has no parameters."""

    def __init__(self, inputs: int, outputs: int, shortcut: Shortcut) -> None:
        super().__init__()
        added = outputs - inputs
        before = added // 2 if shortcut == "centred" else 0
        self.padding = (0, 0, 0, 0, before, added - before) if added else None
        self.conv1 = nn.Conv2d(inputs, outputs, 3, 2 if added else 1, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)

    def forward(self, x: Tensor) -> Tensor:
        residual = self.bn2(self.conv2(functional.relu(self.bn1(self.conv1(x)))))
        if self.padding:
            x = functional.pad(x[:, :, ::2, ::2], self.padding)
        return functional.relu(residual + x)


class CifarResNet(nn.Module):
    """A ResNet of `depth` = 6n + 2 layers."""

    def __init__(
        self, depth: int, classes: int = 10, channels: int = 3, shortcut: Shortcut = "centred"
    ) -> None:
        super().__init__()

        def stage(inputs: int, outputs: int) -> nn.Sequential:
            widths = [inputs] + [outputs] * ((depth - 2) // 6 - 1)
            return nn.Sequential(*(Block(width, outputs, shortcut) for width in widths))

        self.conv1 = nn.Conv2d(channels, 16, 3, 1, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(16)
        self.layer1 = stage(16, 16)
        self.layer2 = stage(16, 32)
        self.layer3 = stage(32, 64)
        self.linear = nn.Linear(64, classes)

    def forward(self, x: Tensor) -> Tensor:
        x = functional.relu(self.bn1(self.conv1(x)))
        x = self.layer3(self.layer2(self.layer1(x)))
        logits: Tensor = self.linear(x.mean((2, 3)))
        return logits
