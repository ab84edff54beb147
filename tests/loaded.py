"""Opening a model source, and comparing it with the model that was saved."""

import pytest
import torch

from classguard.runs.settings import SetupSettings
from classguard.runs.setup.assembly import set_up

RAW = {"mean": 0, "std": 1}

needs_torchscript = pytest.mark.skipif(
    not hasattr(torch.jit, "load"), reason="this PyTorch has no TorchScript"
)


def load(path, data, **settings):
    return set_up(SetupSettings.parse({"model": path, "data": "python:", **settings}), data=data)


def noise(count, channels=3, side=32):
    return torch.rand(count, channels, side, side, generator=torch.Generator().manual_seed(0))


def assert_loads_as(model, path, x, **settings):
    setup = load(path, x, **RAW, **settings)
    torch.testing.assert_close(setup.classifier.logits(x), model.eval()(x), atol=1e-4, rtol=1e-4)
    return setup
