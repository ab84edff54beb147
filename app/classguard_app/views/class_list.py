"""Choosing the protected classes."""

from collections.abc import Collection, Sequence

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QLineEdit, QListWidget, QListWidgetItem, QVBoxLayout, QWidget

from classguard.errors import listing
from classguard_app.views.text import label, named

CHECKED, UNCHECKED = Qt.CheckState.Checked, Qt.CheckState.Unchecked
SEARCHABLE = 12  # classes


class ClassList(QWidget):
    edited = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._names: Sequence[str] = ()
        self._chosen: set[int] = set()
        self._subset: set[int] | None = None
        self._search = QLineEdit(placeholderText="Search classes", clearButtonEnabled=True)
        self.list = named(QListWidget(), "Protected classes")
        self.list.setUniformItemSizes(True)
        self.list.setMinimumHeight(110)
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._summary = label(muted=True)
        self._pressed = UNCHECKED
        self._search.textChanged.connect(self._filter)
        self.list.itemChanged.connect(self._note)
        self.list.itemPressed.connect(self._press)
        self.list.itemClicked.connect(self._click)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        for widget in (self._search, self.list, self._summary):
            layout.addWidget(widget)
        self.set_classes((), ())

    def chosen(self) -> tuple[int, ...]:
        return tuple(sorted(self._chosen))

    def chosen_names(self) -> tuple[str, ...]:
        return tuple(self._names[output] for output in self.chosen())

    def set_classes(self, names: Sequence[str], chosen: Collection[int] | None = None) -> None:
        """Without `chosen`, the classes of the same name as before stay chosen."""
        if chosen is None and names == self._names:
            return
        if chosen is None:
            before = set(self.chosen_names())
            chosen = [output for output, name in enumerate(names) if name in before]
        self._names, self._chosen = names, set(chosen)
        self.list.clear()
        for output, name in enumerate(names):
            item = QListWidgetItem(name)
            item.setCheckState(CHECKED if output in self._chosen else UNCHECKED)
            self.list.addItem(item)
        self._search.clear()
        self._search.setVisible(len(names) > SEARCHABLE)
        self._summarise()

    def restrict(self, subset: Collection[int] | None, usual: Collection[int]) -> None:
        """Offer the classes of `subset` only. When it changes, tick its `usual` ones."""
        before, self._subset = self._subset, None if subset is None else set(subset)
        if self._subset is not None and self._subset != before:
            self.set_classes(self._names, usual or self._chosen & self._subset)
        self._filter(self._search.text())

    def _filter(self, text: str) -> None:
        for output, name in enumerate(self._names):
            offered = self._subset is None or output in self._subset
            self.list.setRowHidden(output, not offered or text.casefold() not in name.casefold())

    def _press(self, item: QListWidgetItem) -> None:
        self._pressed = item.checkState()

    def _click(self, item: QListWidgetItem) -> None:
        """A click anywhere on the row toggles it. Qt has already done so if it hit the box."""
        item.setCheckState(UNCHECKED if self._pressed == CHECKED else CHECKED)

    def _note(self, item: QListWidgetItem) -> None:
        change = self._chosen.add if item.checkState() == CHECKED else self._chosen.discard
        change(self.list.row(item))
        self._summarise()

    def _summarise(self) -> None:
        names = listing(self.chosen_names(), 4)
        hint = "Tick what must not be missed." if self._names else "Load a model and data first."
        self._summary.setText(f"Protecting {names}." if names else hint)
        self.edited.emit()
