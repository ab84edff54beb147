"""The guard file: JSON that holds no weights, no images and no code."""

import json
from math import inf
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ValidationError, model_validator

from classguard.errors import InputError, UnreadableError, blaming
from classguard.files import check_size, existing, reading, writing
from classguard.frames import INTERPOLATIONS
from classguard.models.settings import ModelSettings
from classguard.reports.documents.privacy import public_warnings
from classguard.runs.calibrating import Calibration
from classguard.runs.info import RunInfo
from classguard.runs.settings import RunSettings
from classguard.runs.store.schema import is_run_file
from classguard.smoothing.settings import DenoiserSettings, SmoothingSettings

GUARD_FORMAT = 2
LARGEST = 10**8  # bytes
IN_FOLDER = "guard.json"  # its name in a folder that holds its model too
SOURCES = "model", "weights", "denoiser"
REMEDY = "make one with 'classguard calibrate RUN --out FILE'"

KEPT = (*ModelSettings.model_fields, "white", "window", "protect", "threshold", "norm", "eps")
"""The settings that bear on a decision. Distances depend on the whole list of ε, so it is kept."""


class GuardFile(BaseModel, frozen=True):
    kind: Literal["classguard guard"] = "classguard guard"
    format: Literal[1, 2] = 2
    calibration: Calibration
    info: RunInfo  # of the run that it was calibrated on, less what is about its data and attacks

    @model_validator(mode="after")
    def _check(self) -> Self:
        """An edited or damaged file must not turn into a guard that accepts everything."""
        for fault, found in (_rule_faults(self) | _run_faults(self.info)).items():
            if found:
                raise ValueError(fault)
        return self


def _rule_faults(guard: GuardFile) -> dict[str, bool]:
    made, info, settings = guard.calibration, guard.info, guard.info.settings
    rule = info.build_rule(made.rule)
    level, other = (made.eps, made.threshold) if rule.scale.norm else (made.threshold, made.eps)
    strict, (low, high) = rule.needs == "bounds", rule.scale.span
    if made.sigma:
        proved = strict and settings.sigmas == (made.sigma,) and settings.smooths_radii
        proved &= not settings.method
    else:
        proved = not settings.sigmas and bool(settings.method) == strict
    return {
        "its rule needs one level, an ε or a threshold": level is None or other is not None,
        "its level is out of range": not low <= made.level(rule) <= high,
        "its rule and its proofs differ": not proved,
        "its search cannot serve a guard": len(settings.attacks) > 1
        or settings.search not in (("nearest",) if made.rule == "search" else ("nearest", "none")),
        "its views are missing": made.rule == "views"
        and not (settings.views and 0 <= (-1 if info.view_band is None else info.view_band) < inf),
        "its model cannot be searched": info.erratic or (info.misleading and made.rule == "search"),
    }


def _run_faults(info: RunInfo) -> dict[str, bool]:
    classes, protected, frame = set(range(len(info.class_names))), info.protected, info.frame
    competing = classes if info.subset is None else set(info.subset)
    return {
        "its subset is not of its classes": not competing <= classes or len(competing) < 2,
        "its protected classes are not some of its classes": protected != info.settings.protect
        or not (protected is None or set() < set(protected) < competing),
        "its input is described in two ways": frame is not None
        and (
            (frame.channels, *(frame.size or ())) != info.shape
            or frame.interpolation not in INTERPOLATIONS
            or min(frame.resize or info.shape) < 1
        ),
        "its probes are missing": info.behaviour is not None and not info.behaviour.get(0),
    }


def describe_guard(info: RunInfo, calibration: Calibration) -> GuardFile:
    names = [*KEPT]
    changes: dict[str, object] = {
        "data": "python:",
        "cost": False,
        "class_names": None,
        "search": "nearest" if info.settings.searching else "none",
        "views": calibration.rule == "views" or None,
        "protect": info.protected,
        # Where bfloat16 was only the device's choice, it is the guard's device's choice too.
        "precision": "float32" if info.steered_in == "float32" else info.settings.precision,
    }
    if calibration.sigma:
        names += [*SmoothingSettings.model_fields, *DenoiserSettings.model_fields]
        changes["sigma"] = calibration.sigma
    elif info.build_rule(calibration.rule).needs == "bounds":
        changes |= info.settings.for_guard(promises=not calibration.goal.fixed)
    settings = RunSettings.parse({name: getattr(info.settings, name) for name in names} | changes)
    dropped: dict[str, object] = {
        "settings": settings,
        "notes": public_warnings(info),
        "behaviour": info.behaviour
        and {at: each for at, each in info.behaviour.items() if at in (0, calibration.sigma)},
        "label_outputs": (),
        "label_members": (),
        "strata": None,
        "protected_first": None,
        "columns": (),
        "unseen": None,
    }
    if not calibration.sigma:
        dropped |= {"denoiser_name": None, "denoiser_digest": None}
    return GuardFile(calibration=calibration, info=info.model_copy(update=dropped))


def check_destination(path: str | Path, overwrite: bool) -> Path:
    """Only another guard is ever replaced."""
    path = Path(path).expanduser().absolute()
    if path.exists():
        with blaming(f"'{path.name}' exists and is no guard", "choose another name"):
            could_be = path.stat().st_size < LARGEST and not is_run_file(path)
            content = path.read_bytes() if could_be else b""
            if json.loads(content)["kind"] != GuardFile.model_fields["kind"].default:
                raise ValueError("it is of another kind")
        if not overwrite:
            raise InputError(
                f"The guard '{path.name}' exists; choose another name, or add `overwrite=True`."
            )
    return path


def write_guard(guard: GuardFile, path: str | Path, overwrite: bool = False) -> Path:
    with writing(path := check_destination(path, overwrite)) as scratch:
        scratch.write_text(guard.model_dump_json(indent=1), "utf-8")
    return path


def guard_path(source: str | Path) -> Path:
    """`source` is a guard file, or a folder that a guard was deployed to."""
    path = existing(source, "guard")
    return path / IN_FOLDER if (path / IN_FOLDER).is_file() else path


def read_guard(source: str | Path) -> GuardFile:
    path = guard_path(source)
    with reading(path, "a guard", REMEDY):
        check_size(path, path.stat().st_size, LARGEST)
        content = json.loads(path.read_bytes())
        if (found := content["format"]) > GUARD_FORMAT:
            raise InputError(
                f"'{path.name}' was made by a newer classguard (format {found}); upgrade to open "
                "it."
            )
        try:
            return GuardFile.model_validate(content)
        except ValidationError as error:
            first = error.errors()[0]
            cause = [".".join(map(str, first["loc"])), first["msg"].removeprefix("Value error, ")]
            raise UnreadableError(
                f"'{path.name}' makes no sense as a guard ({': '.join(filter(None, cause))}); "
                f"{REMEDY}."
            ) from None
