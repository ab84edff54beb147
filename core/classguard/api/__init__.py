"""The Python interface."""

from classguard.api.jobs import bound, certify, check, open_run, protect, reject, report, resume
from classguard.api.result import Result
from classguard.api.training import resume_training, train
from classguard.guard.guard import Guard
from classguard.runs.pipeline import run
from classguard.runs.settings import RunSettings

__all__ = [
    "Guard",
    "Result",
    "RunSettings",
    "bound",
    "certify",
    "check",
    "open_run",
    "protect",
    "reject",
    "report",
    "resume",
    "resume_training",
    "run",
    "train",
]
