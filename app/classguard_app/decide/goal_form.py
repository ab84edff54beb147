"""What the user asks of a guard."""

from typing import Any

from PySide6.QtCore import QSignalBlocker, QSize, Qt, Signal
from PySide6.QtGui import QWheelEvent
from PySide6.QtWidgets import (
    QCheckBox,
    QComboBox,
    QDoubleSpinBox,
    QLineEdit,
    QListWidget,
    QListWidgetItem,
    QSizePolicy,
    QWidget,
)

from classguard.epsilons import format_distance
from classguard.protection.goals import Goal
from classguard.reports.alternatives import USUAL_MISSES, USUAL_REVIEW
from classguard.runs.info import RunInfo
from classguard_app.open_run import OpenRun
from classguard_app.titles import CHEAPEST, TITLES
from classguard_app.widgets.layouts import column, row
from classguard_app.widgets.text import Label, label, named
from classguard_app.widgets.theme import GAP, HEADING, PAD, SMALL, TIGHT

GOALS = {"miss": TITLES["miss"], "review": TITLES["review"], "level": "The slider’s level"}
USUAL = {"miss": USUAL_MISSES[0], "review": USUAL_REVIEW}
TYPED = Qt.ItemDataRole.UserRole
STATES = Qt.CheckState.Unchecked, Qt.CheckState.Checked
MOST_LINES, NUMBER_WIDTH = 6, 124


class Number(QDoubleSpinBox):
    """Its lowest value stands for none, if that is given words."""

    def __init__(self, field: str, low: float, high: float, decimals: int, blank: str = "") -> None:
        super().__init__(decimals=decimals, minimum=low, maximum=high)
        self.setKeyboardTracking(False)
        self.setSpecialValueText(blank)
        self.setFixedWidth(NUMBER_WIDTH)
        self.setStepType(QDoubleSpinBox.StepType.AdaptiveDecimalStepType)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        named(self, field, (Goal.model_fields[field].description or "").partition(" [")[0])

    def textFromValue(self, value: float) -> str:  # noqa: N802
        text, point = super().textFromValue(value), self.locale().decimalPoint()
        return text.rstrip("0").removesuffix(point) if point in text else text

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()  # scrolling the form must not change it


class GoalForm(QWidget):
    edited = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._info: RunInfo | None = None
        self._own_limit = False  # until then, the limit follows what the run can support
        self.kind = named(QComboBox(), "Goal", "A limit on misses or on review, or no promise.")
        for name, title in GOALS.items():
            self.kind.addItem(title, name)
        self.share, self.confidence = (
            Number("miss", 0.01, 99.99, 2),
            Number("confidence", 50, 99.99, 2),
        )
        named(self.share, "Limit", "Of the protected images for misses; of all images for review.")
        self.prevalence = Number("prevalence", 0, 99.999, 3, "as in the data")
        self.volume = Number("volume", 0, 10**9, 0, "not known")
        self.present = Number("present", 0, 0.9999, 4, "model’s own")
        for box in (self.share, self.confidence, self.prevalence):
            box.setSuffix("%")
        self.share.setValue(100 * USUAL["miss"])
        self.confidence.setValue(100 * Goal.model_fields["confidence"].default)
        self.rule = named(QComboBox(), "Rule", "How the images to review are picked.")
        self.under = named(QListWidget(), "Conditions", "The promise holds under these too.")
        self.no_conditions = label(
            "Add camera changes or attacks in Set up, to cover them here.", scale=SMALL, muted=True
        )
        meaning = Goal.model_fields["attacker"].description or ""
        self.attacked = named(QCheckBox(TITLES["attacker"]), "Any attack", meaning)
        self.attacker = named(QLineEdit(), "The attacker’s ε", "Such as 4/255.")
        self.attacker.setFixedWidth(NUMBER_WIDTH)
        self._lay_out()
        self.kind.activated.connect(self._choose_kind)
        for signal in (self.share.valueChanged, self.attacked.toggled):
            signal.connect(self._own)
        for box in (self.confidence, self.prevalence, self.volume, self.present):
            box.valueChanged.connect(self._changed)
        for signal in (self.rule.activated, self.under.itemChanged, self.attacker.editingFinished):
            signal.connect(self._changed)

    def _lay_out(self) -> None:
        def heading(title: str) -> Label:
            made = label(title, scale=HEADING, bold=True, wrap=False)
            made.setContentsMargins(0, PAD * (title != "Your goal"), 0, 0)
            return made

        def line(title: str, field: QWidget) -> Any:
            field.setAccessibleName(title)
            return row((label(title, wrap=False), 1), field)

        attacker = row((self.attacked, 1), self.attacker)
        attacker.setContentsMargins(TIGHT, 0, 0, 0)  # in line with the list's ticks
        for box in (self.kind, self.rule):
            box.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        column(
            *(heading("Your goal"), row((self.kind, 1), self.share)),
            *(line("Confidence", self.confidence), self.rule),
            *(heading(TITLES["under"]), self.under, self.no_conditions),
            attacker,
            *(heading("In production"), line(TITLES["volume"], self.volume)),
            line(TITLES["prevalence"], self.prevalence),
            line(TITLES["present"], self.present),
            (QWidget(), 1),
            on=self,
            spacing=GAP,
        )

    def fit(self, info: RunInfo) -> None:
        """Offer this run's rules and conditions. What was chosen stays, where the run has it."""
        if info == self._info:
            return
        ticked, rule, before, self._info = self._ticked(), self.rule.currentData(), self._info, info
        with QSignalBlocker(self):
            if before and before.model_digest != info.model_digest:
                self.present.setValue(0)
            if before and before.protected != info.protected:
                self.prevalence.setValue(0)
            self.rule.clear()
            self.rule.addItem(CHEAPEST, {"rule": "best"})
            for each in info.rules:
                self.rule.addItem(str(each), {"rule": each.name, "sigma": each.sigma or None})
            if info.rule.name == "strict":
                rule = {"rule": "strict", "sigma": info.rule.sigma or None}
            self._choose_rule(rule or {})
            self.under.clear()
            line = self.fontMetrics().height() + GAP
            for attack in info.settings.attacks[1:]:
                item = QListWidgetItem(str(attack), self.under)
                item.setData(TYPED, attack.typed)
                item.setSizeHint(QSize(0, line))
                item.setCheckState(STATES[attack.typed in ticked])
            lines = min(self.under.count(), MOST_LINES)
            self.under.setFixedHeight(lines * line + TIGHT)
            self.under.setVisible(bool(lines))
            self.no_conditions.setVisible(not lines)
            size = info.initial_level(info.search_rule)
            self.attacker.setText(format_distance(size, info.settings.norm))
            self.attacked.setChecked(False)
            self._changed()

    def values(self, run: OpenRun) -> dict[str, object]:
        """Fields of a `Goal`. They have no limit while the user has set none."""
        kind, values = self.kind.currentData(), dict[str, object]()
        for name, scale in (("prevalence", 100), ("present", 1), ("volume", 1)):
            box = getattr(self, name)
            values[name] = (box.isEnabled() and round(box.value() / scale, 9)) or None
        if kind == "level":
            rule = run.rule
            level = {"eps" if rule.scale.norm else "level": rule.scale.typed(run.level)}
            return values | level | {"rule": rule.name, "sigma": rule.sigma or None}
        if self._own_limit:
            values[kind] = round(self.share.value() / 100, 9)
        if self.attacked.isEnabled() and self.attacked.isChecked():
            values["attacker"] = self.attacker.text()
        confidence = round(self.confidence.value() / 100, 9)
        return (
            values | self.rule.currentData() | {"confidence": confidence, "under": self._ticked()}
        )

    def show_limit(self, goal: Goal) -> None:
        """Show the limit that was picked for a user who has set none."""
        if not (self._own_limit or goal.fixed):
            self._set_limit(goal)

    def adopt(self, goal: Goal) -> None:
        """Take a goal that was offered in place of one that cannot be met."""
        with QSignalBlocker(self):
            self._set_limit(goal)
            self.confidence.setValue(100 * goal.confidence)
            self.prevalence.setValue(100 * (goal.prevalence or 0))
            self.attacked.setChecked(bool(goal.attacker))
            self._choose_rule({"rule": goal.rule, "sigma": goal.sigma})
            for place in range(self.under.count() * (not goal.under)):
                self.under.item(place).setCheckState(STATES[False])
        self._own()

    def _set_limit(self, goal: Goal) -> None:
        self.kind.setCurrentIndex(self.kind.findData("miss" if goal.miss else "review"))
        with QSignalBlocker(self.share):
            self.share.setValue(100 * (goal.miss or goal.review or 0))
        self._enable()

    def _choose_rule(self, wanted: dict[str, object]) -> None:
        places = (at for at in range(self.rule.count()) if self.rule.itemData(at) == wanted)
        self.rule.setCurrentIndex(next(places, 0))

    def _ticked(self) -> list[str]:
        items = map(self.under.item, range(self.under.count()))
        return [each.data(TYPED) for each in items if each.checkState() == STATES[True]]

    def _choose_kind(self) -> None:
        if (kind := self.kind.currentData()) in USUAL:
            with QSignalBlocker(self.share):
                self.share.setValue(100 * USUAL[kind])
        self._own_limit = kind != "miss" or self.attacked.isChecked()
        self._changed()

    def _own(self) -> None:
        self._own_limit = True
        self._changed()

    def _changed(self) -> None:
        self._enable()
        self.edited.emit()

    def _enable(self) -> None:
        if (info := self._info) is None:
            return
        kind, settings = self.kind.currentData(), info.settings
        for widget in (self.share, self.confidence, self.rule, self.under):
            widget.setEnabled(kind != "level")
        self.attacked.setEnabled(kind == "miss")
        self.attacker.setEnabled(kind == "miss" and self.attacked.isChecked())
        self.prevalence.setEnabled(bool(info.protected) and info.labelled)
        several = settings.multi_label and len(info.protected or ()) > 1
        self.present.setEnabled(bool(info.protected) and not several and settings.threshold is None)
