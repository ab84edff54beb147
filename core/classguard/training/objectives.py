"""Each recipe's loss, and the threat model under which its robust accuracy is measured."""

from abc import ABC, abstractmethod

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from classguard.attacks.attacker import attacked
from classguard.attacks.settings import Attack
from classguard.bounds.settings import METHOD_NAMES, Method
from classguard.bounds.worst_case import margin_lower_bounds
from classguard.epsilons import format_eps
from classguard.models.devices import bytes_per_image, in_batches
from classguard.models.gradient_check import gradient_error
from classguard.models.gradients import Loss, LossAndGrad
from classguard.smoothing.sampling import Noise
from classguard.steps import Steps
from classguard.training.loader import Batch
from classguard.training.trainee import Trainee

EVAL_STEPS = 20
RAMP = 0.05, 0.6  # the shares of the training between which the bounds' ε grows from 0 to full


class Objective(ABC):
    threat: str  # completes "accuracy …"
    passes = 1.5  # the cost of one image, in gradients
    attack_passes = 0  # those of them that go into `inputs`
    judging_passes = 1.0
    steady = True  # whether a growing loss means divergence; under a growing ε it does not

    def __init__(self, trainee: Trainee) -> None:
        self._trainee = trainee

    def inputs(self, batch: Batch) -> Steps[Tensor]:
        """What the model learns from."""
        yield from ()
        return batch.images

    def losses(self, inputs: Tensor, batch: Batch, progress: float) -> Tensor:
        """One for each image. `progress` is the share of the training that is done."""
        return functional.cross_entropy(self._trainee(inputs), batch.labels, reduction="none")

    def predictions(self, images: Tensor) -> Tensor:
        with torch.no_grad():
            return self._trainee(images).argmax(1)

    def footprint(self, batch: Batch) -> int:
        """The bytes that one image's loss keeps for its gradient."""
        return bytes_per_image(lambda images: self.losses(images, batch, 1), batch.images)

    def can_evaluate(self, images: Tensor) -> bool:
        """Whether `is_robust` can be trusted now. Gradient masking would overstate it."""
        return True

    @abstractmethod
    def is_robust(self, batch: Batch) -> Steps[Tensor]:
        """Which images keep their labels under the threat model."""


class Standard(Objective):
    """Training on clean images. It is evaluated by untargeted PGD at the ε of `attack`."""

    judging_passes = EVAL_STEPS + 1

    def __init__(self, trainee: Trainee, attack: Attack) -> None:
        super().__init__(trainee)
        self._pgd = Attack(name="pgd", norm=attack.norm, eps=attack.eps, steps=EVAL_STEPS)
        self.threat = f"under {self._pgd}"

    def can_evaluate(self, images: Tensor) -> bool:
        """The check chooses its own batches, so each is split here if memory runs out."""
        trainee = self._trainee

        def logits(images: Tensor) -> Tensor:
            return in_batches(lambda batch: [trainee(batch)], len(images), images)[0][0]

        def loss_and_grad(images: Tensor, loss: Loss, *arguments: Tensor) -> LossAndGrad:
            def part(batch: Tensor, *rows: Tensor) -> LossAndGrad:
                return trainee.differentiate(batch, loss, *rows)

            return LossAndGrad(*in_batches(part, len(images), images, *arguments)[0])

        return not gradient_error(logits, loss_and_grad, images).misleading

    def is_robust(self, batch: Batch) -> Steps[Tensor]:
        images = yield from self._attacked(batch, [self._pgd] * len(batch), _randoms(batch))
        return self.predictions(images) == batch.labels

    def _attacked(
        self, batch: Batch, attacks: list[Attack], randoms: list[np.random.Generator]
    ) -> Steps[Tensor]:
        nothing = torch.zeros_like(self._trainee.competing)
        return attacked(self._trainee, batch.images, batch.labels, nothing, attacks, randoms)


class Adversarial(Standard):
    """Training on adversarial examples (Madry et al. 2018). A random target gets a random ε."""

    def __init__(self, trainee: Trainee, attack: Attack) -> None:
        super().__init__(trainee, attack)
        self._attack, self.attack_passes = attack, attack.steps
        self.passes += attack.steps

    def inputs(self, batch: Batch) -> Steps[Tensor]:
        attack, randoms = self._attack, _randoms(batch)
        attacks = [attack] * len(batch)
        if attack.goal == "random":
            epsilons = (attack.eps * random.random() for random in randoms)
            attacks = [attack.model_copy(update={"eps": eps}) for eps in epsilons]
        return self._attacked(batch, attacks, randoms)


class Gaussian(Objective):
    """Gaussian noise augmentation, for randomized smoothing (Cohen et al. 2019)."""

    def __init__(self, trainee: Trainee, sigma: float) -> None:
        super().__init__(trainee)
        self._sigma, self.threat = sigma, f"under noise of σ = {format_eps(sigma)}"

    def inputs(self, batch: Batch) -> Steps[Tensor]:
        yield from ()
        pairs = zip(batch.images, batch.seeds.tolist(), strict=True)
        return torch.cat([Noise(image, self._sigma, seed).draw(1) for image, seed in pairs])

    def is_robust(self, batch: Batch) -> Steps[Tensor]:
        return self.predictions((yield from self.inputs(batch))) == batch.labels


class Denoising(Gaussian):
    """The squared error of the pixels, as a share of the noise's own (Salman et al. 2020)."""

    def losses(self, inputs: Tensor, batch: Batch, progress: float) -> Tensor:
        error = self._trainee.denoised(inputs) - batch.images
        return error.square().mean((1, 2, 3)) / self._sigma**2

    def predictions(self, images: Tensor) -> Tensor:
        with torch.no_grad():
            return super().predictions(self._trainee.denoised(images))


class Stability(Denoising):
    """The frozen model should predict the same class for the denoised image as for the clean."""

    def losses(self, inputs: Tensor, batch: Batch, progress: float) -> Tensor:
        logits = self._trainee(self._trainee.denoised(inputs))
        own = Objective.predictions(self, batch.images)
        return functional.cross_entropy(logits, own, reduction="none")


class Bounded(Objective):
    """Certified training on worst-case logits (Wong and Kolter 2018; IBP, Gowal et al. 2018)."""

    passes, judging_passes, steady = 5.0, 4.0, False

    def __init__(self, trainee: Trainee, eps: float, method: Method) -> None:
        super().__init__(trainee)
        self._eps, self._method = eps, method
        self.threat = f"verified by {METHOD_NAMES[method]} at {format_eps(eps)}"

    def losses(self, inputs: Tensor, batch: Batch, progress: float) -> Tensor:
        share = min(1, max(0, (progress - RAMP[0]) / (RAMP[1] - RAMP[0])))
        self._trainee.learner.eval()  # a bound is on the network as it will be used
        return (-self._margins(batch, share**2 * self._eps)).logsumexp(1)

    def is_robust(self, batch: Batch) -> Steps[Tensor]:
        yield from ()
        with torch.no_grad():
            return (self._margins(batch, self._eps) > 0).sum(1) == self._trainee.classes - 1

    def footprint(self, batch: Batch) -> int:
        copies = 6 + (0 if self._method == "interval" else 3 * self._trainee.classes)
        return copies * bytes_per_image(self._trainee, batch.images)

    def _margins(self, batch: Batch, eps: float) -> Tensor:
        model = self._trainee.model
        margins = margin_lower_bounds(model, batch.images, batch.labels, eps, self._method)
        return margins.masked_fill(~self._trainee.competing, torch.inf)


def _randoms(batch: Batch) -> list[np.random.Generator]:
    return [np.random.default_rng(seed) for seed in batch.seeds.tolist()]
