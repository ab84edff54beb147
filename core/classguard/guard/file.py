"""The guard file: JSON that holds no weights, no images and no code."""

import json
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from classguard.errors import InputError, blaming
from classguard.files import check_size, existing, reading, writing
from classguard.models.settings import ModelSettings
from classguard.runs.calibrating import Calibration
from classguard.runs.info import RunInfo
from classguard.runs.settings import RunSettings
from classguard.smoothing.settings import DenoiserSettings, SmoothingSettings

GUARD_FORMAT = 1
LARGEST = 10**8  # bytes

KEPT = (*ModelSettings.model_fields, "white", "window", "protect", "threshold", "norm", "eps")
"""The settings that bear on a decision. Distances depend on the whole list of ε, so it is kept."""


class GuardFile(BaseModel, frozen=True):
    kind: Literal["classguard guard"] = "classguard guard"
    format: int = GUARD_FORMAT
    calibration: Calibration
    info: RunInfo  # of the run that it was calibrated on, less what is about its data and attacks


def describe_guard(info: RunInfo, calibration: Calibration) -> GuardFile:
    names = [*KEPT]
    changes: dict[str, object] = {
        "data": "python:",
        "cost": False,
        "class_names": None,
        "protect": info.protected,
    }
    if calibration.sigma:
        names += [*SmoothingSettings.model_fields, *DenoiserSettings.model_fields]
        changes["sigma"] = calibration.sigma
    elif calibration.rule == "strict":
        names.append("method")
    settings = RunSettings.parse({name: getattr(info.settings, name) for name in names} | changes)
    dropped: dict[str, object] = {
        "settings": settings,
        "notes": (),
        "label_outputs": (),
        "strata": None,
    }
    if not calibration.sigma:
        dropped |= {"denoiser_name": None, "denoiser_digest": None}
    return GuardFile(calibration=calibration, info=info.model_copy(update=dropped))


def write_guard(guard: GuardFile, path: str | Path, overwrite: bool = False) -> Path:
    """Only another guard is ever replaced."""
    path = Path(path).expanduser().absolute()
    if path.exists():
        with blaming(f"'{path.name}' exists and is no guard", "choose another name"):
            GuardFile.model_validate_json(
                path.read_bytes() if path.stat().st_size < LARGEST else ""
            )
        if not overwrite:
            raise InputError(
                f"The guard '{path.name}' exists; choose another name, or add --overwrite."
            )
    with writing(path) as scratch:
        scratch.write_text(guard.model_dump_json(indent=1), "utf-8")
    return path


def read_guard(source: str | Path) -> GuardFile:
    path = existing(source, "guard")
    with reading(path, "a guard", "make one with 'classguard calibrate RUN --out FILE'"):
        check_size(path, path.stat().st_size, LARGEST)
        content = json.loads(path.read_bytes())
        if (found := content["format"]) > GUARD_FORMAT:
            raise InputError(
                f"'{path.name}' was made by a newer classguard (format {found}); upgrade to open "
                "it."
            )
        return GuardFile.model_validate(content)
