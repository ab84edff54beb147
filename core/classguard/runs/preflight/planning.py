"""What a run will be about, and which images it will take in which order."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from classguard.data.batches import Reader
from classguard.epsilons import diameter, refuse_beyond
from classguard.errors import InputError, listing
from classguard.protection.search.config import SEARCH_VERSION
from classguard.runs.info import RunInfo
from classguard.runs.preflight.unseen import candidates, select_images
from classguard.runs.settings import RunSettings
from classguard.runs.setup.loaded import Setup


def describe_run(settings: RunSettings, setup: Setup) -> RunInfo:
    protected = _protected(settings, setup)
    reader = setup.reader.preferring(protected)
    typed = [
        (settings.eps, settings.norm),
        (settings.attack_eps, settings.attack_norm or settings.norm),
    ]
    for epsilons, norm in typed:
        for eps in sorted(set(epsilons or ()) - set(settings.radius or ())):
            refuse_beyond(diameter(norm, math.prod(setup.shape)), eps, norm)
    selection = select_images(settings, setup)
    if not len(indices := candidates(reader, selection.holdout, selection.unseen)):
        raise InputError("No held-out image is of a class in the subset; raise `holdout`.")
    strata, members = None, reader.labels.members
    if settings.stratify and protected:
        inside = int(np.isin(reader.outputs[indices], protected).sum())
        strata = inside, len(indices) - inside
    info = RunInfo(
        # Defaults are written in, so that a later change to one cannot change this run.
        settings=settings.but(
            **dict(setup.settings),
            protect=settings.protect or protected,
            holdout=selection.holdout,
            eps=settings.epsilons,
            certificate=settings.form if settings.sigma else None,
            attack_eps=sorted({attack.eps for attack in settings.attack_rows}) or None,
            attack_against=settings.against,
        ),
        model_name=setup.network.name,
        model_digest=setup.digest,
        denoiser_name=setup.denoiser.name if setup.denoiser else None,
        denoiser_digest=setup.denoiser.digest if setup.denoiser else None,
        data_name=reader.images.name,
        data_digest=setup.data_digest,
        class_names=reader.labels.classes.names,
        label_outputs=reader.labels.outputs,
        label_members=members if any(len(each) > 1 for each in members) else (),
        subset=reader.labels.subset,
        protected=protected,
        strata=strata,
        unseen=selection.unseen,
        labelled=setup.labelled,
        erratic=setup.erratic,
        columns=tuple(reader.images.further_columns()),
        shape=setup.shape,
        frame=reader.frame,
        total=min(len(indices), settings.limit or len(indices)),
        search_version=SEARCH_VERSION,
        device=str(setup.classifier.device),
    )
    if strata or not protected or reader.images.labels.values is None:
        return info
    inside = int(np.isin(reader.outputs[image_order(info, reader)], protected).sum())
    scarce = 0 < inside < info.total / 2
    return (
        info.model_copy(update={"protected_first": (inside, info.total - inside)})
        if scarce
        else info
    )


def with_smaller_epsilons(info: RunInfo, suited: Sequence[float]) -> RunInfo:
    """On a standard model, even the smallest default ε rejects most images."""
    own = info.settings.epsilons
    added = tuple(eps for eps in suited if eps < own[0])
    settings = info.settings.but(eps=(*added, *own))
    return info.model_copy(update={"settings": settings, "added_epsilons": added})


def image_order(info: RunInfo, reader: Reader) -> NDArray[np.int64]:
    """Seeded and shuffled, so that any first part of it is a fair sample of each stratum."""
    random = np.random.default_rng(info.settings.seed)
    order = random.permutation(candidates(reader, info.settings.holdout, info.unseen))
    if info.strata is None:
        order = order[: info.total]
        if not info.protected_first:
            return order
        # Three protected images, which mostly need no search, go with each other one. Any of
        # the four may lead, so that every process of a distributed run gets both kinds.
        inside = np.isin(reader.outputs[order], info.protected or ())
        turn = np.where(inside, (inside.cumsum() + 2) // 3, (~inside).cumsum())
        slots = inside[np.argsort(turn + random.random(len(order)))]
        early = np.empty_like(order)
        early[slots], early[~slots] = order[inside], order[~inside]
        return early
    inside = np.isin(reader.outputs[order], info.protected or ())
    count = min(info.strata[0], max(info.total // 2, info.total - info.strata[1]))
    chosen = order[inside][:count], order[~inside][: info.total - count]
    return random.permutation(np.concatenate(chosen))


def _protected(settings: RunSettings, setup: Setup) -> tuple[int, ...] | None:
    if settings.protect is None:
        return None
    labels = setup.labels
    protected = labels.classes.select(settings.protect or setup.preset_protected)
    competing = labels.subset or range(len(labels.classes.names))
    if outside := [labels.classes.names[each] for each in protected if each not in competing]:
        raise InputError(f"{listing(outside, 3)} is not in the subset; protect a class that is.")
    if labels.other in protected:
        name = labels.classes.names[-1]
        raise InputError(f"'{name}' stands for no protected finding; protect a finding instead.")
    if len(protected) in (0, len(competing)):
        raise InputError(
            f"{'Every' if protected else 'No'} class is protected, so none could go to review; "
            "protect some of them, or use 'classguard reject'."
        )
    return protected
