"""The form that describes a training. The model and the data come from the set-up."""

from collections.abc import Mapping
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFormLayout, QWidget

from classguard.data.settings import DataSettings
from classguard.epsilons import format_eps
from classguard.errors import InputError
from classguard.models.settings import ModelSettings
from classguard.runs.settings import as_text
from classguard.runs.train.settings import TrainSettings
from classguard.training.settings import DENOISING, USED_BY
from classguard_app.widgets.fields import Entry, editor
from classguard_app.widgets.fold import Fold
from classguard_app.widgets.layouts import column, titled
from classguard_app.widgets.text import chooser

MAIN = {
    "recipe": "Recipe",
    "start": "Start from",
    "arch": "Architecture",
    "data": "Training data",
    "eps": "ε",
    "sigma": "Noise σ",
    "schedule": "Schedule",
    "epochs": "Epochs",
}
ADVANCED = {
    name: name.replace("_", " ").capitalize()
    for name in (
        *(name for name in USED_BY if name not in MAIN),
        *("rate", "batch_size", "micro_batch", "optimiser", "augment", "precision"),
        *("holdout", "limit", "seed", "force"),
    )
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
        self._forms: dict[str, QFormLayout] = {}
        self._widgets: dict[str, QWidget] = {**self.fields, "start": self.start}
        self.advanced = Fold(
            "Advanced", "Every other setting of the training.", self._form(ADVANCED)
        )
        column(self._form(MAIN), self.advanced, (QWidget(), 1), on=self, spacing=4)
        if isinstance(data := self.fields["data"], Entry):
            data.offer_browsing("Choose the training data")
            data.setPlaceholderText("the loaded data")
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
            if name != "data" and isinstance(field := self.fields.get(name), Entry):
                text = format_eps(value) if name == "eps" and value else as_text(name, value)
                field.setPlaceholderText(text if text and name != "arch" else "automatic")

    def _applies(self, name: str) -> bool:
        recipe = self.fields["recipe"].value()
        if name in ("start", "arch"):
            return recipe not in DENOISING and (name == "start" or self.start.currentIndex() == 1)
        return name not in USED_BY or recipe in USED_BY[name]

    def _form(self, titles: dict[str, str]) -> QWidget:
        self._forms |= dict.fromkeys(titles, titled(titles, self._widgets, widget := QWidget()))
        return widget

    def _edit(self) -> None:
        for name, form in self._forms.items():
            form.setRowVisible(self._widgets[name], self._applies(name))
        self.edited.emit()
