"""Editors made from the fields of the settings. A blank one means the default."""

from PySide6.QtCore import Signal
from PySide6.QtGui import QWheelEvent
from PySide6.QtWidgets import QComboBox, QLineEdit, QStyle

from classguard.attacks.conditions import CONDITIONS
from classguard.epsilons import NORM_SYMBOLS
from classguard.options import Options, choices, flag
from classguard.runs.settings import RunSettings
from classguard_app import dialogs
from classguard_app.widgets.text import tip, with_fields

FILES = ("weights", "labels", "class_names", "label_map", "denoiser")
WORDS = {
    **{str(name): symbol for name, symbol in NORM_SYMBOLS.items()},
    **{name: condition.title for name, condition in CONDITIONS.items()},
    "random": "Random target",
    "hide": "Hide the protected",
    "dual": "Wong–Kolter dual",
    "crown": "CROWN",
    "unit": "[0, 1]",
    "signed": "[−1, 1]",
    "gaussian": "Gaussian noise",
    "bounds": "Convex bounds",
    "denoiser": "Denoiser, for squared error",
    "stability": "Denoiser, for stability",
    "worst": "Worst case",
    "cifar10": "The paper’s, for CIFAR-10",
    "imagenet": "The paper’s, for ImageNet",
    "sgd": "SGD",
    "shift-flip": "Shift and mirror",
    "crop-flip": "Crop and mirror",
    "true": "Yes",
    "false": "No",
}


class Choice(QComboBox):
    edited = Signal()

    def __init__(self, words: tuple[str, ...], default: str | None, blank: str) -> None:
        super().__init__()
        self._default = default
        if default is None:
            self.addItem(blank, None)
        for word in words:
            self.addItem(WORDS.get(word, word.capitalize()), word)
        self.set_value("")
        self.currentIndexChanged.connect(self.edited)

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()  # scrolling the form must not change it

    def value(self) -> str | None:
        word: str | None = self.currentData()
        return word

    def set_value(self, text: str) -> None:
        self.setCurrentIndex(max(0, self.findData(text.lower() or self._default)))


class Entry(QLineEdit):
    edited = Signal()

    def __init__(self, placeholder: str) -> None:
        super().__init__(placeholderText=placeholder)
        self._last = ""
        self.editingFinished.connect(self._finish)

    def value(self) -> str | None:
        return self.text().strip() or None

    def set_value(self, text: str) -> None:
        self.setText(text)
        self._finish()

    def offer_browsing(self, title: str) -> None:
        icon = self.style().standardIcon(QStyle.StandardPixmap.SP_DialogOpenButton)
        action = self.addAction(icon, QLineEdit.ActionPosition.TrailingPosition)
        action.setText(title)
        action.triggered.connect(
            lambda: self.set_value(dialogs.ask_file(self, title) or self.text())
        )

    def _finish(self) -> None:
        if self.text() != self._last:
            self._last = self.text()
            self.edited.emit()


def editor(name: str, of: type[Options] = RunSettings) -> Choice | Entry:
    field = of.model_fields[name]
    default = None if field.is_required() else field.default
    words = ("true", "false") if field.annotation == bool | None else choices(field.annotation)
    widget = (
        Choice(
            words,
            "none" if name == "attack" else default,
            "None" if (name, of) == ("method", RunSettings) else "Automatic",
        )
        if words
        else Entry("automatic" if default is None else str(default))
    )
    if name in FILES and isinstance(widget, Entry):
        widget.offer_browsing(f"Choose the {name.replace('_', ' ')}")
    widget.setToolTip(tip(with_fields(field.description or ""), flag(name)))
    widget.setAccessibleName(name.replace("_", " "))
    return widget
