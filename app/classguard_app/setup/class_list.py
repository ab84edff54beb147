"""Choosing the protected classes."""

from collections.abc import Callable, Collection, Sequence
from functools import partial

from PySide6.QtCore import QAbstractListModel, QModelIndex, QPersistentModelIndex, QSize, Qt, Signal
from PySide6.QtGui import QIcon, QKeyEvent, QPixmap
from PySide6.QtWidgets import QLineEdit, QListView, QWidget

from classguard.data.classes import Classes
from classguard.data.mapping import LabelMap
from classguard.errors import InputError, listing
from classguard.runs.preflight.previews import Examples
from classguard_app.widgets.layouts import column
from classguard_app.widgets.picture_cache import PictureCache
from classguard_app.widgets.text import label, named
from classguard_app.widgets.theme import GAP
from classguard_app.worker import Worker

Index = QModelIndex | QPersistentModelIndex
Role = Qt.ItemDataRole
ROOT = QModelIndex()

SEARCHABLE = 12  # classes
ICON, MOST_LINES = 30, 5


class ClassListModel(QAbstractListModel):
    def __init__(self, reader: Worker) -> None:
        super().__init__()
        self.names: Sequence[str] = ()
        self.outputs: list[int] = []  # those that match the search box
        self.chosen: set[int] = set()
        self.examples: Examples | None = None
        self.pictures = PictureCache(reader, self)
        self._blank = QPixmap(ICON, ICON)
        self._blank.fill(Qt.GlobalColor.transparent)

    def rowCount(self, parent: Index = ROOT) -> int:
        return len(self.outputs)

    def data(self, index: Index, role: int = Role.DisplayRole) -> object:
        output, examples = self.outputs[index.row()], self.examples
        if role == Role.SizeHintRole:
            return QSize(0, ICON + 2)
        if role == Role.CheckStateRole:
            return Qt.CheckState.Checked if output in self.chosen else Qt.CheckState.Unchecked
        if examples is None or examples.counts is None or not examples.counts.any():
            return self.names[output] if role == Role.DisplayRole else None
        if role == Role.DisplayRole:
            return f"{self.names[output]}  ({examples.counts[output]:,})"
        if role != Role.DecorationRole:
            return None
        picture = self.pictures.get((examples.key, output), partial(examples.picture, output))
        if picture is None:
            return self._blank
        smooth = Qt.TransformationMode.SmoothTransformation
        icon = QIcon(small := QPixmap.fromImage(picture.scaled(ICON, ICON, mode=smooth)))
        icon.addPixmap(small, QIcon.Mode.Selected)  # or Qt would tint it
        return icon


class CheckList(QListView):
    """A click anywhere on a row toggles it, and so does the space bar."""

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Space and self.currentIndex().isValid():
            self.clicked.emit(self.currentIndex())
        else:
            super().keyPressEvent(event)


class ClassList(QWidget):
    edited = Signal()

    def __init__(self, reader: Worker) -> None:
        super().__init__()
        self._model = model = ClassListModel(reader)
        self._subset: set[int] | None = None
        self._classes = Classes(())
        self._wanted: Sequence[int | str] | None = None
        self._carried: tuple[str, ...] = ()  # the ticks of a model that is no longer loaded
        self.search = named(
            QLineEdit(placeholderText="Search classes", clearButtonEnabled=True),
            "Search classes",
            "Enter ticks the first that fits.",
        )
        self.list = named(
            CheckList(uniformItemSizes=True),
            "Protected classes",
            "Tick what must not be missed. Each class shows an example, and its number of images.",
        )
        self.list.setModel(model)
        self.list.setIconSize(QSize(ICON, ICON))
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._summary = label(muted=True, wrap=False)
        self.search.textChanged.connect(self._filter)
        self.search.returnPressed.connect(lambda: self._toggle(model.index(0)))
        self.list.clicked.connect(self._toggle)
        model.pictures.arrived.connect(self.list.viewport().update)
        column(self.search, (self.list, 1), self._summary, on=self, spacing=GAP)
        self.set_classes((), ())

    def chosen(self) -> tuple[int, ...]:
        return tuple(sorted(self._model.chosen))

    def chosen_names(self) -> tuple[str, ...]:
        return tuple(self._model.names[output] for output in self.chosen())

    def chosen_terms(self) -> tuple[int | str, ...]:
        """The value of `protect`: names, or an index where two classes share a name."""
        names = self._model.names
        return tuple(names[at] if names.count(names[at]) == 1 else at for at in self.chosen())

    def set_classes(
        self, names: Sequence[str], chosen: Collection[int], examples: Examples | None = None
    ) -> None:
        model = self._model
        model.examples = examples or (model.examples if names == model.names else None)
        if names != model.names:
            self._subset = None
        model.names, model.chosen = names, set(chosen)
        self._carried = ()
        self.list.setVisible(bool(names))
        lines = min(len(names), MOST_LINES)
        self.list.setFixedHeight(lines * (ICON + 2) + 2 * self.list.frameWidth())
        self.search.setVisible(len(names) > SEARCHABLE)
        self.search.clear()
        self._filter()
        if chosen and min(chosen) in model.outputs:
            self.list.scrollTo(model.index(model.outputs.index(min(chosen))))
        self._summarise()

    def withdraw(self) -> None:
        """List no classes, but keep the ticks for the next model that has their names."""
        carried = self.chosen_names() or self._carried
        self.set_classes((), ())
        self._carried = carried

    def offer(self, labels: LabelMap, examples: Examples) -> None:
        """List a newly loaded model's classes. Ticks carry over by name."""
        own = slice(labels.other)  # leave out the class "other" of a multi-label model
        classes = Classes(labels.classes.names[own], labels.classes.aliases[own])
        before, same = {*self.chosen_names(), *self._carried}, classes.names == self._model.names
        chosen = (
            self.chosen()
            if same
            else [output for output, name in enumerate(classes.names) if name in before]
        )
        self._classes = classes
        self.set_classes(classes.names, chosen, examples)

    def restrict(self, subset: Collection[int] | None, usual: Collection[int]) -> None:
        """Offer the classes of `subset` only. When it changes, tick its `usual` ones."""
        before, self._subset = self._subset, None if subset is None else set(subset)
        if self._subset is not None and self._subset != before:
            self.set_classes(self._model.names, usual or self._model.chosen & self._subset)
        self._filter()

    def choose_when_known(self, wanted: Sequence[int | str]) -> None:
        self._wanted = wanted or None

    def choose_wanted(self, on_error: Callable[[InputError], None]) -> None:
        wanted, self._wanted = self._wanted, None
        if wanted is not None:
            try:
                self.set_classes(self._model.names, self._classes.select(wanted))
            except InputError as error:
                self.set_classes(self._model.names, ())
                on_error(error)

    def _filter(self) -> None:
        model, text = self._model, self.search.text().strip().casefold()
        model.beginResetModel()
        model.outputs = [
            output
            for output, name in enumerate(model.names)
            if text in name.casefold() and (self._subset is None or output in self._subset)
        ]
        model.endResetModel()

    def _toggle(self, index: QModelIndex) -> None:
        if not index.isValid():
            return
        self._model.chosen ^= {self._model.outputs[index.row()]}
        self._model.dataChanged.emit(index, index)
        self._summarise()

    def _summarise(self) -> None:
        names = listing(self.chosen_names(), 8)
        hint = "Tick one or more." if self._model.names else "The model’s classes will appear here."
        self._summary.setText(f"Protecting {names}." if names else hint)
        self.edited.emit()
