"""Choosing a model's reading (its architecture and preprocessing) by its fit to a sample."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import compress
from math import prod

import numpy as np
import torch

from classguard.data.batches import Sample
from classguard.data.labels import UNLABELLED
from classguard.errors import InputError, NoMemoryError, blaming
from classguard.frames import Frame, describe_size
from classguard.models.classifier import Classifier
from classguard.models.network import Network
from classguard.models.readings import Choice, Options, Readings
from classguard.options import setting
from classguard.runs.as_typed import as_text
from classguard.runs.setup.classifiers import Classifiers
from classguard.runs.setup.first_pass import MOST_READ
from classguard.runs.setup.probe_set import ProbeSet
from classguard.runs.setup.scoring import Scored, can_be_beaten
from classguard.runs.setup.seen import SeenLogits

FIRST_ROUND, LAST_ROUND = 8, 256  # images
ENOUGH = 32  # the fewest images on which two readings can be said to fit equally well
RACE_PIXELS = 160 * 224 * 224  # the budget for comparing the values of one setting
BATCH_PIXELS = 8 * 224 * 224
TIE = 0.01  # up to this lead in merit, the more usual reading is preferred
PASSED, BEATEN = 1.5, 2  # standard errors behind the leader: not chosen; not tried further
CLOSE = 0.03  # readings that differ by less fit alike
SOURCE_SETTINGS = "arch", "arch_options", "shortcut", "weights_key", "output"
SWEEPS = 3
RESTARTS = 3  # further normalisations to start from, when no reading beats chance


class Ranker:
    """Coordinate search, one setting at a time: all combinations would be thousands of readings."""

    def __init__(self, readings: Readings, probes: ProbeSet, classifiers: Classifiers) -> None:
        self.readings, self._probes, self._classifiers = readings, probes, classifiers
        self._indices: dict[int, int] = {}  # of the images in use, by checksum: copies count once
        self._samples: dict[Frame, list[Sample]] = {}
        self._built: dict[object, Classifier] = {}
        self._scores: dict[object, Scored] = {}
        self._seen: defaultdict[object, SeenLogits] = defaultdict(SeenLogits)

    @cached_property
    def _untried(self) -> list[int]:
        """One image of each class, then another, so that a rare class is among the first."""
        reader, order = self._probes.reader, self._probes.order
        if reader.images.labels.values is None:
            order = order[:MOST_READ]
            labels = np.array([*map(reader.labels.output, reader.images.labels_at(order))])
        else:
            labels = reader.outputs[order]
        by_class, turns = np.argsort(labels, kind="stable"), np.empty(len(order))
        turns[by_class] = np.arange(len(order)) - labels[by_class].searchsorted(labels[by_class])
        return [*map(int, order[np.lexsort((turns, labels == UNLABELLED))][: 4 * LAST_ROUND])]

    def best(self, start: Choice) -> tuple[Choice, list[Scored]]:
        """The allowed reading that fits best, and all that were tried, with that one first."""
        if not self.readings.labelled:
            self._require_ambiguous_settings(start)
            return start, []
        options = self.readings.allowed
        choice = self._descend(start, options)
        # With two settings wrong, correcting either one alone shows no gain.
        entangled = len(options["size"]) > 1 or len(options["source"]) > 1
        for colours in options["colours"][1 : 2 + RESTARTS] if entangled else ():
            if self.score(choice, ENOUGH).beats_chance:
                break
            others = {name: options[name] for name in ("size", "source")}
            other = self._descend(start._replace(colours=colours), others)
            if self.score(other, ENOUGH).beats_chance:
                choice = self._descend(other, options)
        if len(self._scores) < 2:
            return choice, []
        won = self.score(choice, max(ENOUGH, len(self._scores[self._key(choice)].labels)))
        self._samples.clear()
        tried = [won]
        for scored in self._scores.values():
            if _is_new(scored, tried):
                tried.append(scored)
        return choice, [won, *sorted(tried[1:], key=lambda each: won.lead_over(each)[0])]

    def rival(
        self, choice: Choice, mistakes: Sequence[int], least: float, by: float
    ) -> tuple[Scored, Scored] | None:
        """The scores of a better reading that the settings exclude, if any, and of `choice`.

        A setting is raced only if it mends the share `least` of a few images, the `mistakes`.
        None is, if not even a perfect reading would surely be more accurate `by` so much.
        """
        rivals, count = self.readings.rivals if self.readings.labelled else {}, self._probes.count
        if rivals and not can_be_beaten(self.score(choice, count).right, by):
            rivals = {}
        promising = {
            name: [getattr(choice, name)]
            + [v for v in values if self._mends(choice._replace(**{name: v}), mistakes, least)]
            for name, values in rivals.items()
        }
        other = self._descend(choice, promising)
        found = None if other == choice else (self.score(other, count), self.score(choice, count))
        self._samples.clear()
        return found

    def score(self, choice: Choice, count: int) -> Scored:
        network, key = self.readings.network(choice), self._key(choice)
        known = self._scores.get(key)
        parts = [] if known is None else [known.logits]
        if known is not None and len(known.labels) >= count:
            return known.first(count)
        samples = self._sample(network.frame, count)
        size = network.frame.size or ()
        step = max(1, BATCH_PIXELS // prod(size))
        for start in range(sum(map(len, parts)), len(samples), step):
            with blaming(f"The model fails on {describe_size(size)} images", "give `size`"):
                parts.append(self._logits(choice, samples[start : start + step]))
        if not parts:
            raise InputError("None of the images that were tried can be read; check the data.")
        self._scores[key] = Scored.of(network, torch.cat(parts), samples)
        return self._scores[key]

    def seen(self, choice: Choice, classifier: Classifier) -> SeenLogits:
        """A trial classifier goes by another reading, and so may take the outputs otherwise."""
        return self._seen[self._key(choice), classifier.model.activation]

    def _mends(self, choice: Choice, mistakes: Sequence[int], least: float) -> bool:
        if not least or self._key(choice) in self._scores:
            return True
        network = self.readings.network(choice)
        samples = replace(self._probes.reader, frame=network.frame).readable(mistakes[:FIRST_ROUND])
        try:
            with blaming("The model fails", "give `size`"):
                return Scored.of(network, self._logits(choice, samples), samples).accuracy >= least
        except InputError:  # the race tells a reading that fails from memory that ran out
            return True

    def _require_ambiguous_settings(self, start: Choice) -> None:
        """Without labels, the user must give every setting whose value changes the outputs."""
        needed: list[str] = []
        for name, values in self.readings.allowed.items():
            choices = {self._key(c): c for c in (start._replace(**{name: v}) for v in values)}
            scores = self._candidates(choices.values(), 2) if len(choices) > 1 else {}
            if len(scores) > 1:
                needed += _settings_between(name, [each.network for each in scores.values()])
        if needed:
            raise InputError(
                "The file does not say how the model was trained, and there are no labels of two "
                f"classes to tell by; give {', '.join(needed)}."
            )

    def _descend(self, choice: Choice, options: Options) -> Choice:
        for _ in range(SWEEPS):
            before = choice
            for name, values in options.items():
                choice = self._race([choice._replace(**{name: each}) for each in values], choice)
            if choice == before:
                break
        return choice

    def _race(self, choices: Sequence[Choice], otherwise: Choice) -> Choice:
        """The most usual of the best readings. Each round drops losers and doubles the sample."""
        if len({self._key(choice) for choice in choices}) < 2:
            return otherwise
        count, scores = FIRST_ROUND, self._candidates(choices, FIRST_ROUND)
        budget = RACE_PIXELS - count * self._pixels(scores)
        while scores:
            leader = max(scores.values(), key=lambda each: each.score)
            lead, error = {}, {}
            for choice, each in scores.items():
                lead[choice], error[choice] = leader.lead_over(each)
            usual, *others = (each for each in scores if lead[each] <= BEATEN * error[each] + TIE)
            while len(others) > 1 and count * self._pixels([usual, *others]) > budget:
                others.remove(max(others, key=lead.__getitem__))
            left = [usual, *others]
            budget -= count * self._pixels(left)
            alike = count >= ENOUGH and max(error[each] for each in left) <= TIE / 2
            # Half of the budget is enough while the most usual reading is tied for the lead.
            spent = budget < (RACE_PIXELS / 2 if lead[usual] <= TIE else 0)
            if not others or alike or spent or count >= LAST_ROUND:
                return next(each for each in left if lead[each] <= max(TIE, PASSED * error[each]))
            count *= 2
            scores = {choice: self.score(choice, count) for choice in left}
        return otherwise

    def _pixels(self, choices: Iterable[Choice]) -> int:
        return sum(prod(self.readings.network(each).frame.size or ()) for each in choices)

    def _candidates(self, choices: Iterable[Choice], count: int) -> dict[Choice, Scored]:
        """The choices that run, without any that gives the same logits as an earlier one."""
        scores: dict[Choice, Scored] = {}
        for choice in choices:
            try:
                scored = self.score(choice, count)
            except NoMemoryError:  # or the choice would depend on the memory that is free
                raise
            except InputError:
                continue
            if _is_new(scored, scores.values()):
                scores[choice] = scored
        return scores

    def _key(self, choice: Choice) -> object:
        network = self.readings.network(choice)
        return choice.source, network.frame, network.normalisation, network.channel_order

    def _logits(self, choice: Choice, samples: Sequence[Sample]) -> torch.Tensor:
        """NaN for an image that this frame cannot take."""
        network, device = self.readings.network(choice), self._probes.device
        images, _ = replace(self._probes.reader, frame=network.frame).stacked(samples, device)
        if (key := self._key(choice)) not in self._built:
            self._built[key] = self._classifiers(network, images, trial=True).for_samples()
        classifier, usable = self._built[key], [each.pixels is not None for each in samples]
        logits = images.new_full((len(samples), classifier.classes), torch.nan)
        if read := list(compress(samples, usable)):
            seen = self.seen(choice, classifier)
            logits[usable] = seen.of(read, lambda new: classifier.logits_in_one_batch(images[new]))
        return logits

    def _sample(self, frame: Frame, count: int) -> list[Sample]:
        """The same images in every frame: distinct, readable, and labelled if any are."""
        reader = replace(self._probes.reader, frame=frame)
        samples = self._samples.setdefault(frame, [])
        (known,) = reader.batches([list(self._indices.values())[len(samples) : count]])
        samples += known
        while len(samples) < count and self._untried:
            wanted = count - len(samples)
            (new,) = reader.batches([self._untried[:wanted]])
            del self._untried[:wanted]
            for sample in new:
                useful = sample.label != UNLABELLED or not self.readings.labelled
                if sample.pixels is not None and useful and sample.checksum not in self._indices:
                    self._indices[sample.checksum] = sample.index
                    samples.append(sample)
        return samples[:count]


def _settings_between(name: str, networks: Sequence[Network]) -> Iterator[str]:
    if name in ("size", "colours"):
        yield "`size`" if name == "size" else "`mean` and `std`"
        return
    for key in SOURCE_SETTINGS if name == "source" else [name]:
        values = dict.fromkeys(as_text(key, each.settled.get(key)) for each in networks)
        if len(values) > 1:
            yield f"{setting(key)} ({' or '.join(filter(None, values))})"


def _is_new(scored: Scored, earlier: Iterable[Scored]) -> bool:
    """Whether its logits differ from each earlier reading's, on the images that both have seen."""
    for other in earlier:
        ours, theirs = scored.logits[: len(other.labels)], other.logits[: len(scored.labels)]
        if ours.shape == theirs.shape and torch.allclose(ours, theirs, atol=1e-4, equal_nan=True):
            return False
    return True
