"""Editors made from the fields of the settings. A blank one means the default."""

import re

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QWheelEvent
from PySide6.QtWidgets import QCheckBox, QComboBox, QLineEdit

from classguard.options import Options, choices
from classguard.runs.settings import RunSettings
from classguard_app import dialogs
from classguard_app.titles import WORDS, title
from classguard_app.widgets.icons import icon
from classguard_app.widgets.text import tip, with_fields

FILES = ("weights", "labels", "class_names", "label_map", "denoiser")
TICKED = ("views", "stratify", "fixed", "force", "trust")  # for which blank means no


class Choice(QComboBox):
    edited = Signal()

    def __init__(self, words: tuple[str, ...], default: str | None, blank: str) -> None:
        super().__init__()
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.default, self._blank = default, blank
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
        self.setCurrentIndex(max(0, self.findData(text.lower() or self.default)))

    def hint(self, text: str) -> None:
        """Say what the blank choice comes to."""
        if self.default is None:
            word = WORDS.get(text.lower(), text)
            self.setItemText(0, f"{self._blank} ({word})" if text else self._blank)


class Entry(QLineEdit):
    edited = Signal()
    default = None

    def __init__(self, placeholder: str) -> None:
        super().__init__(placeholderText=placeholder)
        self._last, self._placeholder = "", placeholder
        self.editingFinished.connect(self._finish)

    def value(self) -> str | None:
        return self.text().strip() or None

    def set_value(self, text: str) -> None:
        self.setText(text)
        self._finish()

    def hint(self, text: str) -> None:
        self.setPlaceholderText(text or self._placeholder)

    def offer_browsing(self, heading: str, folder: bool = False) -> None:
        """For a file, or else a folder."""
        picture, keys = ("folder-image", "Shift+F4") if folder else ("folder-open-outline", "F4")
        action = self.addAction(icon(picture), self.ActionPosition.TrailingPosition)
        action.setText(heading)
        action.setToolTip(tip(heading, keys))
        action.setShortcut(keys)
        action.setShortcutContext(Qt.ShortcutContext.WidgetWithChildrenShortcut)

        def browse() -> None:
            found = dialogs.ask_data_folder(self) if folder else dialogs.ask_file(self, heading)
            self.set_value(found or self.text())

        action.triggered.connect(browse)

    def _finish(self) -> None:
        if self.text() != self._last:
            self._last = self.text()
            self.edited.emit()


class Tick(QCheckBox):
    edited = Signal()
    default = None

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.toggled.connect(self.edited)

    def value(self) -> str | None:
        return "true" if self.isChecked() else None

    def set_value(self, text: str) -> None:
        self.setChecked(text.lower() == "true")


class Trust(Tick):
    """Unticked, it is a refusal once one was set: a blank would consent to code that is named."""

    _refused = False

    def value(self) -> str | None:
        return super().value() or ("false" if self._refused else None)

    def set_value(self, text: str) -> None:
        self._refused = bool(text)
        super().set_value(text)


Editor = Choice | Entry | Tick


def editor(name: str, of: type[Options] = RunSettings) -> Editor:
    field = of.model_fields[name]
    default = None if field.is_required() else field.default
    words = ("true", "false") if field.annotation == bool | None else choices(field.annotation)
    widget: Editor
    if name in TICKED:
        widget = (Trust if name == "trust" else Tick)(title(name))
    elif words:
        blank = "None" if name == "preset" or (name, of) == ("method", RunSettings) else "Automatic"
        widget = Choice(words, "none" if name == "attack" else default, blank)
    else:
        widget = Entry("automatic" if default is None else str(default))
        if name in FILES:
            widget.offer_browsing(f"Choose the {title(name).lower()}")
    meaning = re.sub(r"\[default: (.*)\]", r"Left blank: \1.", field.description or "")
    widget.setToolTip(tip(with_fields(meaning)))
    widget.setAccessibleName(title(name))
    return widget
