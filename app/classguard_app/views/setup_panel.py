"""The form that describes a run."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import (
    QCheckBox,
    QFormLayout,
    QFrame,
    QHBoxLayout,
    QScrollArea,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from classguard.data.mapping import label_pairs
from classguard.errors import InputError
from classguard.models.settings import DESCRIPTION
from classguard.runs.settings import RunSettings, SetupSettings, as_text
from classguard.sizes import DEFAULT_SIZES
from classguard.smoothing.settings import DenoiserSettings, SmoothingSettings
from classguard_app.views.class_list import ClassList
from classguard_app.views.fields import Entry, editor
from classguard_app.views.text import label, named, tip

PROTECTION = {"eps": "ε", "norm": "Norm"}
ATTACK = {"attack": "Method", "attack_goal": "Goal", "attack_eps": "ε"}
CERTIFY = {
    "method": "Bounds",
    "sigma": "Noise σ",
    "radius": "Radius",
    "samples": "Samples",
    "denoiser": "Denoiser",
}
SMOOTHING = {*SmoothingSettings.model_fields, *DenoiserSettings.model_fields} - {"sigma"}
ADVANCED = {
    name: name.replace("_", " ").capitalize()
    for name in RunSettings.model_fields
    if name not in ("model", "data", "protect", *PROTECTION, *ATTACK, *CERTIFY)
}
BELONGING = {  # what was said about one model or dataset must not carry over to the next
    "model": (*DESCRIPTION, "weights", "trust", "force", "denoiser"),
    "data": ("labels", "columns", "white", "label_map"),
}


class SetupPanel(QScrollArea):
    edited = Signal()
    sources_edited = Signal()  # the model or the data must be loaded again

    def __init__(self) -> None:
        super().__init__(widgetResizable=True)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setMinimumWidth(290)
        self.fields = {
            name: editor(name)
            for name in ("model", "data", *PROTECTION, *ATTACK, *CERTIFY, *ADVANCED)
        }
        self.browse = {
            name: named(QToolButton(), f"Choose the {name}") for name in ("model", "data")
        }
        self.status, self.estimate = label(muted=True), label(muted=True)
        self.classes = ClassList()
        self.any_change = QCheckBox("Reject on any change of class instead")
        self.any_change.setToolTip(
            tip("Hold back every image that lies within ε of another class.")
        )
        self._lay_out()
        for name, field in self.fields.items():
            field.edited.connect(self._edit)
            if name in SetupSettings.model_fields:
                field.edited.connect(self.sources_edited)
        for name in self.browse:
            self.fields[name].edited.connect(partial(self._replace, name))
        self.fields["sigma"].edited.connect(self._switch_smoothing)
        self._smoothing = False
        self.classes.edited.connect(self._edit)
        self.any_change.toggled.connect(self._edit)
        self._hint("model", "file, timm:name, hf:name…")
        self._hint("data", "folder, CSV, .npz, cifar10…")
        self._hint("sigma", "none; try 0.25")
        self._hint("radius", "σ/2, σ, 2σ, 3σ")
        self._hint("denoiser", "none; file or hf:name")
        self._hint("limit", "all images")
        self._edit()

    def values(self) -> dict[str, Any]:
        values: dict[str, Any] = {
            name: field.value() for name, field in self.fields.items() if field.isEnabled()
        }
        values["protect"] = None if self.any_change.isChecked() else self.classes.chosen()
        return values

    def source_values(self) -> dict[str, Any]:
        return {name: self.fields[name].value() for name in SetupSettings.model_fields}

    def fill(
        self, settings: RunSettings, names: Sequence[str] = (), chosen: Collection[int] = ()
    ) -> None:
        """Show these settings, without asking for anything to be loaded."""
        values = settings.model_dump(exclude_defaults=True) | {"attack": settings.attacks[-1].name}
        if not isinstance(settings.class_names, str):
            values.pop("class_names", None)
        values["trust"] = False  # a run file may name code, but only the user can agree to run it
        self.set_values(
            {name: as_text(name, values.get(name)) for name in self.fields}, quietly=True
        )
        self.any_change.setChecked(settings.protect is None)
        self.classes.set_classes(names, chosen)

    def set_values(self, texts: Mapping[str, str | None], quietly: bool = False) -> None:
        before = self.blockSignals(quietly or self.signalsBlocked())
        for name, text in texts.items():
            self.fields[name].set_value(text or "")
        self.blockSignals(before)
        self.edited.emit()

    def map_label(self, name: str, target: str) -> None:
        """Add one pair to the label map, which starts from its file if it had one."""
        with suppress(InputError):
            chosen = label_pairs(SetupSettings.parse(self.source_values()))
            self.set_values({"label_map": as_text("label_map", {**chosen, name: target})})

    def _lay_out(self) -> None:
        page = QWidget()
        layout = QVBoxLayout(page)
        for name, button in self.browse.items():
            button.setText("…")
            row = QHBoxLayout()
            row.addWidget(self.fields[name])
            row.addWidget(button)
            layout.addWidget(label(name.capitalize(), bold=True))
            layout.addLayout(row)
        layout.addWidget(self.status)
        layout.addWidget(label("Protect", bold=True))
        layout.addWidget(self.classes, 1)
        layout.addWidget(self.any_change)
        layout.addWidget(self._form(PROTECTION))
        layout.addWidget(label("Attack", bold=True))
        layout.addWidget(self._form(ATTACK))
        layout.addWidget(label("Certify", bold=True))
        layout.addWidget(self._form(CERTIFY))
        layout.addWidget(self.estimate)
        advanced = self._form(ADVANCED)
        fold = QToolButton(autoRaise=True)
        fold.setText("Advanced")
        fold.setCheckable(True)
        fold.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)

        def unfold(shown: bool) -> None:
            advanced.setVisible(shown)
            fold.setArrowType(Qt.ArrowType.DownArrow if shown else Qt.ArrowType.RightArrow)

        fold.toggled.connect(unfold)
        layout.addWidget(fold)
        layout.addWidget(advanced)
        unfold(False)
        self.setWidget(page)

    def _form(self, titles: dict[str, str]) -> QWidget:
        widget = QWidget()
        form = QFormLayout(widget)
        form.setContentsMargins(0, 0, 0, 0)
        for name, title in titles.items():
            form.addRow(title, self.fields[name])
        return widget

    def _hint(self, name: str, text: str) -> None:
        if isinstance(field := self.fields[name], Entry):
            field.setPlaceholderText(text)

    def _replace(self, source: str) -> None:
        if self.signalsBlocked():
            return
        cleared = list(BELONGING[source])
        demo = [
            name for name in self.browse if (self.fields[name].value() or "").startswith("demo:")
        ]
        if demo and source not in demo:  # the user's own replaces the whole demo, not half of it
            cleared += [*demo, *ATTACK]
        self.set_values(dict.fromkeys(cleared), quietly=True)

    def _switch_smoothing(self) -> None:
        """Smoothing certifies in ℓ2, so a form that has no sizes of its own follows it there."""
        before, self._smoothing = self._smoothing, self.fields["sigma"].value() is not None
        if self._smoothing != before and not self.signalsBlocked():
            if not self._smoothing:
                self.set_values({"denoiser": None})
            if self.fields["eps"].value() is None:
                attack_norm = self.fields["attack_norm"].value() or self.fields["norm"].value()
                kept = {"attack_norm": attack_norm} if self.fields["attack_eps"].value() else {}
                self.set_values({"norm": "l2" if self._smoothing else "linf", **kept})

    def _edit(self) -> None:
        attacking = self.fields["attack"].value() != "none"
        smoothing = self.fields["sigma"].value() is not None
        for name, field in self.fields.items():
            idle = (name.startswith("attack_") and not attacking) or (
                name in SMOOTHING and not smoothing
            )
            field.setEnabled(not idle)
        self.estimate.clear()
        self.classes.setEnabled(not self.any_change.isChecked())
        sizes = DEFAULT_SIZES["l2" if self.fields["norm"].value() == "l2" else "linf"]
        self._hint(
            "eps",
            "as the radius"
            if smoothing and sizes == DEFAULT_SIZES["l2"]
            else as_text("eps", sizes),
        )
        self._hint("attack_eps", "as for protection")
        self.edited.emit()
