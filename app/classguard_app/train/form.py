"""The form that describes a training. The model and the data come from the set-up."""

from collections.abc import Mapping
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from classguard.data.settings import DataSettings
from classguard.epsilons import format_eps
from classguard.errors import InputError
from classguard.models.settings import ModelSettings
from classguard.runs.as_typed import as_text
from classguard.runs.train.settings import TrainSettings
from classguard.training.settings import DENOISING, USED_BY
from classguard_app.widgets.field_rows import FieldRows
from classguard_app.widgets.fields import Choice, Entry, editor
from classguard_app.widgets.fold import Fold
from classguard_app.widgets.layouts import column
from classguard_app.widgets.text import chooser

MAIN = "recipe", "start", "arch", "data", "eps", "sigma", "schedule", "epochs", "limit"
ADVANCED = (
    *(name for name in USED_BY if name not in MAIN),
    *("rate", "batch_size", "micro_batch", "optimiser", "augment", "precision"),
    *("holdout", "seed", "force"),
)
RECIPES = {
    "standard": "Ordinary training, as a baseline.",
    "fgsm": "On images attacked in one step. Quicker than PGD, and less sure.",
    "pgd": "On attacked images, so that a change within ε sways the model less.",
    "gaussian": "On noisy images, for proofs by smoothing.",
    "bounds": "On convex bounds, for proofs on small networks.",
    "denoiser": "A denoiser in front of the unchanged model, for proofs by smoothing.",
    "stability": "A denoiser that keeps the model’s predictions, for proofs by smoothing.",
}


class TrainForm(QWidget):
    edited = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.start = chooser("Start from", "Fine-tune a copy of the model, or train a new one.")
        self.start.addItems(["The loaded model", "Scratch"])
        self.fields = {
            name: editor(name, TrainSettings) for name in (*MAIN, *ADVANCED) if name != "start"
        }
        if isinstance(data := self.fields["data"], Entry):
            data.offer_browsing("Choose a file of training data")
            data.offer_browsing("Choose a folder of training images", folder=True)
            data.setPlaceholderText("the loaded data")
            data.setAccessibleName("Training data")
        self._forms: list[FieldRows] = []
        self._widgets: dict[str, QWidget] = {**self.fields, "start": self.start}
        self.advanced = Fold(
            "Details", "The attack, the optimiser and the held-out images.", self._form(ADVANCED)
        )
        column(self._form(MAIN), self.advanced, (QWidget(), 1), on=self)
        for field in self.fields.values():
            field.edited.connect(self._edit)
        self.start.currentIndexChanged.connect(self._edit)
        self._edit()

    def settings(self, sources: Mapping[str, Any]) -> TrainSettings:
        """`sources` are the model and data settings of the set-up form."""
        own = {name: each.value() for name, each in self.fields.items() if self._applies(name)}
        replaced = ["batch_size", "denoiser", "denoiser_range"]
        replaced += DataSettings.model_fields if own["data"] else []
        replaced += ModelSettings.model_fields if self._applies("arch") else []
        values = {name: value for name, value in sources.items() if name not in replaced}
        values |= {name: value for name, value in own.items() if value is not None}
        if not values.get("data"):
            raise InputError("Choose the data first, or try the demo.")
        if not (values.get("model") or self._applies("arch")):
            raise InputError("Choose a model first, or start from scratch.")
        return TrainSettings.parse(values)

    def hint(self, settings: TrainSettings) -> None:
        """Show the default of each blank field as its placeholder."""
        for name, value in settings.completed():
            if name != "data" and isinstance(field := self.fields.get(name), Entry | Choice):
                text = format_eps(value) if name == "eps" and value else as_text(name, value)
                field.hint("all" if name == "limit" else "" if name == "arch" else text)

    def _applies(self, name: str) -> bool:
        recipe = self.fields["recipe"].value()
        if name in ("start", "arch"):
            return recipe not in DENOISING and (name == "start" or self.start.currentIndex() == 1)
        return name not in USED_BY or recipe in USED_BY[name]

    def _form(self, names: tuple[str, ...]) -> QWidget:
        widgets = {name: self._widgets[name] for name in names}
        self._forms.append(FieldRows(widgets, widest="Precision of gradients "))
        return self._forms[-1]

    def _edit(self) -> None:
        recipe = RECIPES[self.fields["recipe"].value() or ""]
        for form in self._forms:
            form.show_only(self._applies, lambda name: recipe if name == "recipe" else "")
        self.edited.emit()
