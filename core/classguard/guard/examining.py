"""A guard's way from images to records. A call may bring one image, so it has few fixed costs."""

from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass

from torch import Tensor

from classguard.data.batches import Reader, Sample
from classguard.data.sources.new_images import GivenImages
from classguard.models.classifier import Classifier
from classguard.runs.blocks import Evaluated
from classguard.runs.info import RunInfo
from classguard.runs.inputs import inputs_of
from classguard.runs.predictions import predictions, record_views


def in_blocks(reader: Reader, indices: Sequence[int], size: int) -> Iterable[list[Sample]]:
    """Threads read ahead, unless handing an image to one would cost more than reading it."""
    blocks = (indices[start : start + size] for start in range(0, len(indices), size))
    images = reader.images
    if len(indices) == 1 or (isinstance(images, GivenImages) and images.quick(reader.frame)):
        return ([reader.read(index) for index in block] for block in blocks)
    return reader.batches(blocks)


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
