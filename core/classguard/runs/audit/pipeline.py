"""The work of an audit, which can be stopped after any model step and resumed."""

import math
import time
from collections.abc import Callable, Generator
from dataclasses import dataclass, replace

import numpy as np

from classguard.attacks.norms import NORMS
from classguard.epsilons import diameter
from classguard.errors import InputError
from classguard.models.margins import target_classes
from classguard.protection.records import Records
from classguard.protection.search.witnesses import Witnesses
from classguard.runs.audit.record import (
    Audit,
    Audited,
    Kept,
    Population,
    keep_audit,
    note_witness,
    stored_audits,
)
from classguard.runs.audit.searches import Searches
from classguard.runs.audit.settings import AuditSettings
from classguard.runs.audit.sources import other_model, substitute
from classguard.runs.events import Progress
from classguard.runs.inspection.entry import alike
from classguard.runs.setup.loaded import Setup
from classguard.runs.setup.reopening import check_images
from classguard.runs.store.pictures import Pictures, View
from classguard.runs.store.runfile import RunFile
from classguard.runs.store.safekeeping import sole_writer
from classguard.steps import pausing_with

SAMPLE, SAMPLE_OF_LARGE, LARGE = 100, 20, 128 * 128  # images, images, pixels
BLOCK = 25  # images between two saves, at most


@dataclass(frozen=True)
class AuditProgress(Progress):
    stage: str = "preparing"

    def __str__(self) -> str:
        return f"{super().__str__()} · {self.stage}"


def audit_run(
    file: RunFile,
    get_setup: Callable[[], Setup],
    settings: AuditSettings,
    trust: bool | None = None,
) -> Generator[AuditProgress | Audit]:
    """Yields progress after every model step, and the audit whenever more of it is stored.

    The last event is the finished audit. An earlier one with the same ε, seed and source goes on.
    """
    info, records = file.info, file.records()
    eps, population = _population(file, records, settings)
    other = None
    if settings.transfer_from:
        other = other_model(get_setup(), settings.transfer_from, trust)
    with sole_writer(file.path):
        audit = _planned(file, settings, eps, population, other.digest if other else None)
        drawn = np.random.default_rng(settings.seed).permutation(population.accepted)
        if not (left := drawn[len(audit.images) : audit.planned].tolist()):
            yield audit
            return
        setup, checksums = get_setup(), file.checksums()
        operating = info.protected, info.settings.threshold
        classifier, norm = setup.operating_at(*operating), info.settings.norm
        progress = AuditProgress(len(audit.images), audit.planned, None)
        yield from pausing_with(progress, check_images(setup, {i: checksums[i] for i in left}))
        if other:
            source = other.operating_at(*operating).differentiate
        else:
            source = yield from pausing_with(progress, substitute(setup, classifier, settings.seed))
        threat = NORMS[norm], eps, diameter(norm, math.prod(info.shape))
        seed = settings.seed + info.settings.seed + 1  # never the run's, whose starts have failed
        size, began = min(BLOCK, classifier.batch_size), time.perf_counter()
        for first in range(0, len(left), size):
            images, _ = setup.read(indices := left[first : first + size])
            if len(images) < len(indices):
                raise InputError("An image can no longer be read; bring it back, and audit again.")
            logits = classifier.logits(images)
            targets = target_classes(logits, classifier.mask(info.protected or ()))
            batch = Searches(classifier, source, images, logits, targets, indices, *threat, seed)
            found = {}
            for name, search in batch.by_name().items():
                progress = replace(progress, stage=f"{name} search")
                found[name] = yield from pausing_with(progress, search())
            _keep_witnesses(file, records, batch, Witnesses.nearest(list(found.values())))
            audited = (_audited(index, row, found) for row, index in enumerate(indices))
            audit = audit.model_copy(update={"images": (*audit.images, *audited)})
            keep_audit(file, audit)
            rate = (first + len(indices)) / (time.perf_counter() - began)
            yield (progress := replace(progress, done=len(audit.images), rate=rate, stage="saved"))
            yield audit


def _population(
    file: RunFile, records: Records, settings: AuditSettings
) -> tuple[float, Population]:
    info, rule = file.info, file.info.search_rule
    if not info.settings.searching:
        raise InputError("This run made no search, so there is none to audit; run one that does.")
    if info.erratic:
        raise InputError("The model gives one image different outputs, so no witness would hold.")
    eps = info.initial_level(rule) if settings.eps is None else rule.scale.parse(settings.eps)
    if eps <= 0:
        raise InputError("An audit needs an `eps` above 0; give one of the run's.")
    population = Population.of(file, records, eps)
    if not len(population.accepted):
        raise InputError(
            f"At {rule.scale.phrase(eps)} the run accepts no image without a certificate, so there "
            "is nothing to audit; choose another `eps`."
        )
    return eps, population


def _planned(
    file: RunFile, settings: AuditSettings, eps: float, population: Population, source: str | None
) -> Audit:
    """With the images of an earlier audit, unless the run has changed since."""
    usual = SAMPLE if math.prod(file.info.shape[1:]) <= LARGE else SAMPLE_OF_LARGE
    images: tuple[Audited, ...] = ()
    for each in stored_audits(file):
        if (each.key, each.population) == ((eps, settings.seed, source), population.digest):
            images, usual = each.images, each.planned
    return Audit(
        eps=eps,
        seed=settings.seed,
        source=source,
        population=population.digest,
        accepted=len(population.accepted),
        witnesses=population.witnesses,
        planned=min(max(settings.sample or usual, len(images)), len(population.accepted)),
        images=images,
    )


def _audited(index: int, row: int, found: dict[str, Witnesses]) -> Audited:
    distances = {name: float(each.distance[row]) for name, each in found.items()}
    return Audited(
        index=index,
        distances={name: each for name, each in distances.items() if math.isfinite(each)},
        failed=tuple(name for name, each in found.items() if each.failed[row]),
    )


def _keep_witnesses(file: RunFile, records: Records, batch: Searches, found: Witnesses) -> None:
    """An image with a known witness within ε must not stay accepted in the run's tables."""
    for row, index in enumerate(batch.indices):
        record, distance = records.take(np.flatnonzero(records.index == index)), found.distance[row]
        if distance <= batch.eps and distance < record.nearest[0, 0]:
            clean, witness = (
                View(images[row].cpu().numpy(), logits[row].cpu().numpy())
                for images, logits in ((batch.images, batch.logits), (found.points, found.logits))
            )
            earlier = harder if math.isfinite(harder := record.harder[0, 0]) else None
            note_witness(file, Kept(index=index, distance=distance, earlier=earlier))
            pictures = Pictures(clean, None, witness)
            file.keep_nearer(index, alike(record, 0), float(distance), pictures)
