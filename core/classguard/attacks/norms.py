"""The ℓ∞ and ℓ2 threat models. Tensors hold one image per row, and radii one number per image."""

from abc import ABC, abstractmethod

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from classguard.epsilons import NormName

TINY = 1e-30


def per_image(values: Tensor, images: Tensor) -> Tensor:
    """`values`, shaped to broadcast over the pixels of `images`."""
    return values.reshape(-1, *[1] * (images.ndim - 1))


def just_inside(radius: Tensor) -> Tensor:
    """A radius whose ball is still within `radius` once its pixels are rounded to float32."""
    return (radius * (1 - 1e-5) - 1e-7).clamp_min(0)


class Norm(ABC):
    @abstractmethod
    def measure(self, perturbation: Tensor) -> Tensor:
        """The norm of each row."""

    @abstractmethod
    def dual(self, gradient: Tensor) -> Tensor:
        """The most that a linear function with this gradient gains per unit of radius."""

    def distance(self, images: Tensor, others: Tensor) -> NDArray[np.float64]:
        """The distance to record: rounded up, so that it also holds when checked in float32."""
        exact = self.measure(others.cpu().double() - images.cpu().double())
        return exact.numpy() * (1 + 2e-6)

    @abstractmethod
    def ascent(self, gradient: Tensor) -> Tensor:
        """The direction of steepest ascent, of norm 1."""

    @abstractmethod
    def project(self, perturbation: Tensor, radius: Tensor) -> Tensor:
        """The nearest point of the ball."""

    @abstractmethod
    def draw(self, random: np.random.Generator, shape: tuple[int, ...]) -> Tensor:
        """A random point of the unit ball, for one image."""


class LInfinity(Norm):
    def measure(self, perturbation: Tensor) -> Tensor:
        return perturbation.flatten(1).abs().amax(1)  # on a CPU, thrice as fast as vector_norm

    def dual(self, gradient: Tensor) -> Tensor:
        return gradient.flatten(1).abs().sum(1)

    def ascent(self, gradient: Tensor) -> Tensor:
        return gradient.sign()

    def project(self, perturbation: Tensor, radius: Tensor) -> Tensor:
        bound = per_image(radius, perturbation)
        return perturbation.clamp(-bound, bound)

    def draw(self, random: np.random.Generator, shape: tuple[int, ...]) -> Tensor:
        return torch.from_numpy(2 * random.random(shape, np.float32) - 1)


class L2(Norm):
    def measure(self, perturbation: Tensor) -> Tensor:
        size: Tensor = torch.linalg.vector_norm(perturbation.flatten(1), dim=1)
        return size

    def dual(self, gradient: Tensor) -> Tensor:
        return self.measure(gradient)

    def ascent(self, gradient: Tensor) -> Tensor:
        return gradient / per_image(self.measure(gradient).clamp_min(TINY), gradient)

    def project(self, perturbation: Tensor, radius: Tensor) -> Tensor:
        scale = (radius / self.measure(perturbation).clamp_min(TINY)).clamp_max(1)
        return perturbation * per_image(scale, perturbation)

    def draw(self, random: np.random.Generator, shape: tuple[int, ...]) -> Tensor:
        direction = torch.from_numpy(random.standard_normal((1, *shape), np.float32))
        return self.ascent(direction)[0] * random.random()


NORMS: dict[NormName, Norm] = {"linf": LInfinity(), "l2": L2()}
