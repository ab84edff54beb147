"""The form that describes a run. It shows only the fields that the model, data and job need."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from PySide6.QtCore import QTimer, Signal
from PySide6.QtWidgets import QCheckBox, QWidget

from classguard.data.mapping import label_pairs
from classguard.errors import InputError
from classguard.models.settings import DESCRIPTION
from classguard.reports.setup_report import Overview
from classguard.runs.as_typed import as_text
from classguard.runs.settings import RunSettings, SetupSettings
from classguard_app.setup import form_fields
from classguard_app.setup.camera_picker import CameraPicker
from classguard_app.setup.class_list import ClassList
from classguard_app.setup.eps_preview import EpsPreview
from classguard_app.setup.form_fields import FOLDED, GUARDS, NAMES, PROTECTION, SAMPLE, SOURCES
from classguard_app.titles import ANY_CHANGE
from classguard_app.widgets.buttons import Button
from classguard_app.widgets.cards import card
from classguard_app.widgets.field_rows import FieldRows
from classguard_app.widgets.fields import Choice, Editor, Entry, editor
from classguard_app.widgets.fold import Fold
from classguard_app.widgets.layouts import column, scrolling
from classguard_app.widgets.text import label, named
from classguard_app.widgets.theme import GAP, SMALL
from classguard_app.worker import Worker

SHORT = "Number of images "  # the widest title outside the folds
PICK = "Click the changes to try, from severity 1 at the top to 5. Each is a row of results."


class SetupPanel(QWidget):
    edited = Signal()
    sources_edited = Signal()  # the model or the data must be loaded again

    def __init__(self, reader: Worker) -> None:
        super().__init__()
        self.camera = CameraPicker(reader)
        self.fields: dict[str, Editor | CameraPicker] = {
            name: self.camera if name == "shift" else editor(name) for name in NAMES
        }
        self.browse = {name: named(Button("Choose…"), f"Choose the {name}") for name in SOURCES}
        self.use_epsilons = Button("Suggest", "Fill in the sizes that suit this model.")
        self.status = label(muted=True)
        self.classes = ClassList(reader)
        self.eps_preview, self.sigma_preview = EpsPreview(reader, "ε"), EpsPreview(reader, "σ")
        self.any_change = named(
            QCheckBox(f"{ANY_CHANGE} instead"),
            ANY_CHANGE,
            "Send to review every image that lies within ε of another class.",
        )
        self._found: RunSettings | None = None  # with what the check settled
        self._suggested = ""
        self._idle: Collection[str] = ()
        self._asked: set[str] = set()  # shown in any case, since they were filled in or named
        self._rows: list[FieldRows] = []
        self._smoothing = False
        self._filling = False  # several fields are being set, and are arranged once at the end
        self._lay_out()
        self.fields["views"].set_value("true")
        for name, field in self.fields.items():
            field.edited.connect(self._edit)
            if name in SetupSettings.model_fields:
                field.edited.connect(self.sources_edited)
        for name in self.browse:
            self.fields[name].edited.connect(partial(self._replace, name))
        self.fields["sigma"].edited.connect(self._switch_smoothing)
        self.use_epsilons.clicked.connect(lambda: self.set_values({"eps": self._suggested}))
        self.classes.edited.connect(self._edit)
        self.any_change.toggled.connect(self._edit)
        self.any_change.clicked.connect(lambda on: self.set_values({"views": str(not on)}))
        self._edit()

    def values(self) -> dict[str, Any]:
        texts, protecting = self._texts(), not self.any_change.isChecked()
        values: dict[str, Any] = {
            name: texts[name] for name in texts if form_fields.applies(name, texts, protecting)
        }
        return values | {"protect": self.classes.chosen() if protecting else None}

    def source_values(self) -> dict[str, Any]:
        return {name: self.fields[name].value() for name in SetupSettings.model_fields}

    def fill(
        self, settings: RunSettings, names: Sequence[str] = (), chosen: Collection[int] = ()
    ) -> None:
        """Show these settings, without asking for anything to be loaded."""
        values = settings.model_dump(exclude_defaults=True) | {"attack": settings.attack_name}
        values["trust"] = False  # a run file may name code, but only the user can agree to run it
        self._asked.clear()
        self.set_values(
            {name: as_text(name, values.get(name)) for name in self.fields}, quietly=True
        )
        self.any_change.setChecked(settings.protect is None)
        self.classes.set_classes(names, chosen)

    def set_values(self, texts: Mapping[str, str | None], quietly: bool = False) -> None:
        before = self.blockSignals(quietly or self.signalsBlocked())
        filling, self._filling = self._filling, True
        try:
            for name, text in texts.items():
                self.fields[name].set_value(text or "")
        finally:
            self._filling = filling
            self.blockSignals(before)
        for key in ("camera", "attack", "certify"):
            if any(name in texts and self._is_set(name) for name in FOLDED[key].names):
                self.folds[key].unfold()
        self._edit()

    def reveal(self, name: str) -> None:
        """Bring a field into view, ready to be filled in."""
        self._asked.add(name)
        self._arrange()
        for key, section in FOLDED.items():
            if name in section.names:
                self.folds[key].unfold()
        field = self.fields[name]
        field.setFocus()
        QTimer.singleShot(20, self, lambda: self.scroller.ensureWidgetVisible(field, 0, 120))

    def map_labels(self, pairs: Mapping[str, int | str]) -> None:
        """Add to the label map, which starts from its file if it had one."""
        with suppress(InputError):
            chosen = label_pairs(SetupSettings.parse(self.source_values()))
            self.set_values({"label_map": as_text("label_map", {**chosen, **pairs})})

    def describe(self, caption: str, idle: Collection[str] = ()) -> None:
        """Say what is loaded, and hide the fields that are `idle` for it."""
        self.status.setText(caption)
        self._idle = idle
        self.present(None)

    def present(self, overview: Overview | None) -> None:
        found = self._found = overview.check.info.settings if overview else None
        image = overview.fitted if overview else None
        self._suggested = as_text("eps", overview.check.forecast.epsilons) if overview else ""
        epsilons = found.epsilons if found and "eps" in self.values() else ()
        self.eps_preview.present(image, epsilons, found.norm if found else None)
        self.sigma_preview.present(image, found.sigmas if found else (), None)
        self.camera.present(image)
        self._arrange()

    def _lay_out(self) -> None:
        inside = {
            "camera": (label(PICK, muted=True, scale=SMALL), self.camera),
            "certify": (self._form(FOLDED["certify"].names), self.sigma_preview),
        }
        self.folds = {
            key: Fold(title, meaning, *inside.get(key) or [self._form(names)])
            for key, (title, meaning, names) in FOLDED.items()
        }
        tests, rest = list(self.folds.values())[:3], list(self.folds.values())[3:]
        protect = self.classes, self.any_change, self._form(PROTECTION, SHORT)
        page = QWidget()
        column(
            card(self._form((*SOURCES, *SAMPLE), SHORT), self.status, title="Model and data"),
            card(*protect, title="What must not be missed"),
            card(self._form(GUARDS, SHORT), self.eps_preview, title="Guards to try"),
            card(column(*tests, spacing=0), title="Harder tests"),
            card(column(*rest, spacing=0), title="Details"),
            (QWidget(), 1),
            on=page,
            spacing=GAP,
        )
        self.scroller = scrolling(page)
        column(self.scroller, on=self)

    def _form(self, names: Sequence[str], *widest: str) -> FieldRows:
        beside = {**self.browse, "eps": self.use_epsilons}
        self._rows.append(FieldRows({name: self.fields[name] for name in names}, beside, *widest))
        return self._rows[-1]

    def _texts(self) -> form_fields.Texts:
        return {name: field.value() for name, field in self.fields.items()}

    def _is_set(self, name: str) -> bool:
        field = self.fields[name]
        return field.value() != field.default and (name, field.value()) != ("trust", "false")

    def _replace(self, source: str) -> None:
        if not self.signalsBlocked():
            self.set_values(form_fields.after_replacing(source, self._texts()), quietly=True)
            self._asked.clear()
            self._arrange()

    def _switch_smoothing(self) -> None:
        before, self._smoothing = self._smoothing, self.fields["sigma"].value() is not None
        if self._smoothing != before and not self.signalsBlocked():
            self.set_values(form_fields.after_switching_smoothing(self._texts()))

    def _edit(self) -> None:
        self._arrange()
        self.edited.emit()

    def _arrange(self) -> None:
        if self._filling:
            return
        texts, used = self._texts(), self.values()
        self._asked.update(filter(self._is_set, NAMES))

        def shown(name: str) -> bool:
            needed = form_fields.worth_asking(name, texts) and name not in self._idle
            return name in used and (needed or name in self._asked)

        for rows in self._rows:
            rows.show_only(
                shown, lambda name: form_fields.EXPLANATIONS.get(name, {}).get(texts[name], "")
            )
        for key, (title, _, names) in FOLDED.items():
            count = sum(self._is_set(name) for name in names if name in used)
            count = len(self.camera.selectedItems()) if key == "camera" else count
            self.folds[key].button.setText(f"{title} ({count} set)" if count else title)
            self.folds[key].setVisible(any(map(shown, names)))
        hints = form_fields.hints(texts)
        for name, field in self.fields.items():
            if isinstance(field, Entry | Choice):
                found = getattr(self._found, name, None) if name in DESCRIPTION else None
                field.hint(as_text(name, found) or hints.get(name, ""))
        self.status.setVisible(bool(self.status.text()))
        self.use_epsilons.setEnabled(bool(self._suggested))
        self.classes.setEnabled(not self.any_change.isChecked())
