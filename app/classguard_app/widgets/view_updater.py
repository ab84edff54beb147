"""Keeping a view up to date with the run on screen, at no cost while it is hidden."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QEvent, QObject
from PySide6.QtWidgets import QWidget

from classguard_app.session import Session

Stage = Callable[[], None] | None


class ViewUpdater(QObject):
    """`build` is for other runs, `draw` for other records, and `mark` for another ε or attack.

    Each is followed by the later ones. Views mark at once, and take turns at the rest.
    """

    def __init__(
        self,
        view: QWidget,
        session: Session,
        build: Stage = None,
        draw: Stage = None,
        mark: Stage = None,
    ) -> None:
        super().__init__(view)
        self._view, self._session, self._stages = view, session, (build, draw, mark)
        self._first = 0
        session.reconfigured.connect(partial(self.soon, 0))
        session.recorded.connect(partial(self.soon, 1))
        session.selected.connect(partial(self.redo, 2))
        view.installEventFilter(self)

    def redo(self, stage: int = 0) -> None:
        self._first = min(self._first, stage)
        self._catch_up()

    def soon(self, stage: int) -> None:
        self._first = min(self._first, stage)
        if self._view.isVisible():
            self._session.redraws.add(self._catch_up)

    def eventFilter(self, _view: QObject, event: QEvent) -> bool:
        if (kind := event.type()) == QEvent.Type.Show:
            self.soon(self._first)
        elif kind == QEvent.Type.PaletteChange:
            self.soon(0)
        return False

    def _catch_up(self) -> None:
        if self._view.isVisible() and self._session.current is not None:
            first, self._first = self._first, len(self._stages)
            for each in filter(None, self._stages[first:]):
                each()
