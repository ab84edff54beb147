"""The records of a threshold or views guard, with few fixed costs: a call may bring one image."""

from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass

from torch import Tensor

from classguard.data.batches import Sample
from classguard.models.classifier import Classifier
from classguard.runs.blocks import Evaluated
from classguard.runs.info import RunInfo
from classguard.runs.inputs import inputs_of
from classguard.runs.predictions import predictions, record_views


@dataclass(frozen=True)
class ForwardEvaluator:
    """Stands in for a `BatchEvaluator` where there is no search or proof. It keeps no pictures."""

    classifier: Classifier
    info: RunInfo
    protected: Tensor
    views_level: float | None  # None if the rule takes no views

    @property
    def block_size(self) -> int:
        return self.classifier.batch_size

    def reseed(self, seed: int) -> None:
        """It draws no noise."""

    def evaluate(self, blocks: Iterable[Sequence[Sample]]) -> Generator[Evaluated | None]:
        classifier, info, protected = self.classifier, self.info, self.protected
        for samples in blocks:
            inputs = yield from inputs_of(classifier, info, samples, None)
            records = predictions(info, protected, samples, inputs)
            if self.views_level is not None:
                outside = inputs.where(~protected[inputs.logits.argmax(1)])
                yield from record_views(classifier, info, records, outside, self.views_level)
            yield Evaluated(samples, records, {})
