"""The Python interface."""

from classguard.api.jobs import bound as bound
from classguard.api.jobs import certify as certify
from classguard.api.jobs import check as check
from classguard.api.jobs import open_run as open_run
from classguard.api.jobs import protect as protect
from classguard.api.jobs import reject as reject
from classguard.api.jobs import report as report
from classguard.api.jobs import resume as resume
from classguard.api.result import Result as Result
from classguard.api.training import resume_training as resume_training
from classguard.api.training import train as train
from classguard.guard.guard import Guard as Guard
from classguard.runs.pipeline import run as run
from classguard.runs.settings import RunSettings as RunSettings
