"""A clock that only the model moves, so that pacing can be tested without timing anything."""

from classguard.models import shared_calls
from classguard.models.classifier import Classifier
from classguard.models.margins import tempered_margin
from classguard.runs import pacing, time_left

FORWARD = 0.4  # of a gradient
# Seconds of a step that each block pays for itself, as measured on a CPU.
ATTACK_ARITHMETIC, SEARCH_ARITHMETIC = 0.00012, 0.00035


class ModelClock:
    """A gradient of n images takes `fixed` + n × `each` seconds. `patch` is as `setattr`."""

    def __init__(self, patch, fixed, each):
        self.now, self.gradients, self.steps = 0.0, 0, 0

        def charged(name, share):
            own = getattr(Classifier, name)

            def method(classifier, images, *rest):
                if count := len(images):
                    batches = -(-count // classifier.batch_size)
                    self.now += share * (batches * fixed + count * each)
                    self.gradients += count * (share == 1)
                    self.steps += batches
                return own(classifier, images, *rest)

            patch(Classifier, name, method)

        def call(method, arguments, own=shared_calls.Call):
            self.now += (
                SEARCH_ARITHMETIC if tempered_margin in arguments[1:2] else ATTACK_ARITHMETIC
            )
            return own(method, arguments)

        patch(shared_calls, "Call", call)
        charged("differentiate", 1)
        charged("logits", FORWARD)
        patch(pacing, "clock", self)
        patch(time_left, "clock", self)

    def __call__(self):
        return self.now
