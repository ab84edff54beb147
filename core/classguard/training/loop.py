"""One optimiser step, and one evaluation on the held-out images."""

import math
from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from classguard.distributed import ProcessGroup
from classguard.errors import needing_memory
from classguard.models.devices import full_precision, halved
from classguard.models.weights import Weights
from classguard.steps import Steps, inside
from classguard.training.loader import Batch
from classguard.training.objectives import Objective
from classguard.training.trainee import Trainee

MOMENTUM, WEIGHT_DECAY = 0.9, 1e-4


class Trainer:
    """Data parallel: gradients are all-reduced, so every process holds the same weights."""

    def __init__(
        self,
        trainee: Trainee,
        objective: Objective,
        optimiser: str,
        micro_batch: int,
        world: ProcessGroup,
    ) -> None:
        self.trainee, self.objective, self._world = trainee, objective, world
        self.micro_batch = micro_batch  # it halves whenever the device runs out of memory
        self._optimiser = (
            torch.optim.Adam(trainee.weights)
            if optimiser == "adam"
            else torch.optim.SGD(trainee.weights, 0, MOMENTUM, weight_decay=WEIGHT_DECAY)
        )
        buffers = trainee.learner.named_buffers()
        self._statistics = [each for name, each in buffers if name.endswith(("_mean", "_var"))]

    @property
    def is_finite(self) -> bool:
        """Checks weights and batch-norm statistics. Other buffers, such as masks, may hold inf."""
        return all(each.isfinite().all() for each in (*self.trainee.weights, *self._statistics))

    def gradient(self, batch: Batch, progress: float, clean: bool = False) -> Steps[Tensor]:
        """The summed loss of this process's images. Its gradient is left with the weights.

        `clean` leaves the attack or the noise out.
        """
        return self._retrying(lambda: self._gradient(batch, progress, clean), len(batch))

    def step(self, batch: Batch, progress: float, lr: float, clip: float) -> Steps[float]:
        """Update the weights at learning rate `lr`. Returns the mean loss, or NaN if skipped."""
        total = yield from self.gradient(batch, progress)
        return self._update(total, len(batch), lr, clip)

    @needing_memory()
    def _update(self, total: Tensor, count: int, lr: float, clip: float) -> float:
        weights, tally = self.trainee.weights, torch.stack([total, total.new_tensor(count)])
        gradients = [torch.zeros_like(each) if each.grad is None else each.grad for each in weights]
        self._world.all_reduce([tally, *gradients, *self._statistics])
        for statistic in self._statistics if self._world.size > 1 else ():
            statistic /= self._world.size
        for weight, gradient in zip(weights, gradients, strict=True):
            weight.grad = gradient.div_(tally[1].clamp_min(1))
        grad_norm = torch.nn.utils.get_total_norm(gradients)
        loss = float(torch.where(grad_norm.isfinite(), tally[0] / tally[1].clamp_min(1), torch.nan))
        if math.isfinite(loss):
            if clip < math.inf:
                torch.nn.utils.clip_grads_with_norm_(weights, clip, grad_norm)
            self._optimiser.param_groups[0]["lr"] = lr
            self._optimiser.step()
        return loss

    def accuracies(self, held: Batch) -> Steps[tuple[float, float]]:
        """Clean and robust accuracy, in float32. `held` is this process's held-out images.

        The second is NaN where it would rest on a misleading gradient.
        """
        trainee, mixed = self.trainee, self.trainee.mixed

        def count() -> Steps[Tensor]:
            trusted = not len(held) or self.objective.can_evaluate(held.images)
            counts = held.images.new_tensor([0, 0 if trusted else math.nan, len(held)])
            for piece in held.pieces(self.micro_batch):
                counts[0] += (self.objective.predictions(piece.images) == piece.labels).sum()
                if trusted:
                    counts[1] += (yield from self.objective.is_robust(piece)).sum()
                yield
            return counts

        trainee.mixed = False
        steps = self._retrying(count, len(held))
        counts = yield from inside(lambda: full_precision(trainee.device), steps)
        trainee.mixed = mixed
        self._world.all_reduce([counts])
        clean, robust, total = counts.tolist()
        return clean / total, robust / total

    def state(self) -> tuple[Weights, Weights]:
        """Copies of the weights, and of the optimiser's state."""
        state = self._optimiser.state_dict()["state"]
        named = {f"{at}/{name}": each for at in state for name, each in state[at].items()}
        return _copies(self.trainee.learner.state_dict()), _copies(named)

    def restore(self, weights: Weights, optimiser_state: Weights) -> None:
        self.trainee.learner.load_state_dict(weights)
        state: dict[int, Weights] = {}
        for key, value in optimiser_state.items():
            at, name = key.split("/")
            state.setdefault(int(at), {})[name] = value
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": state})

    def _retrying(self, work: Callable[[], Steps[Tensor]], images: int) -> Steps[Tensor]:
        """Run `work`, and again with half the micro-batch whenever memory runs out."""
        while True:
            try:
                return (yield from work())
            except Exception as error:
                self.micro_batch = halved(min(self.micro_batch, images), error, self.trainee.device)

    def _gradient(self, batch: Batch, progress: float, clean: bool) -> Steps[Tensor]:
        self._optimiser.zero_grad()
        total = batch.images.new_zeros(())
        for piece in batch.pieces(self.micro_batch):
            inputs = piece.images if clean else (yield from self.objective.inputs(piece))
            with self.trainee.learning(int(piece.seeds[0])):
                loss = self.objective.losses(inputs, piece, progress).sum()
            loss.backward()
            total += loss.detach()
            yield
        return total


def _copies(tensors: Mapping[str, Tensor]) -> Weights:
    return {
        name: tensor.to("cpu", copy=True, memory_format=torch.contiguous_format)
        for name, tensor in tensors.items()
    }
