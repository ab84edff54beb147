"""Keeping a view up to date with the run on screen, at no cost while it is hidden."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QEvent, QObject
from PySide6.QtWidgets import QWidget

from classguard_app.session import Session

Stage = Callable[[], None] | None


BUILD, DRAW, MARK = range(3)


class ViewUpdater(QObject):
    """Calls `build` for another run or rule, `draw` for new records, and `mark` for a selection.

    A stage is always followed by the later ones. The selection, which is the level and the attack,
    updates immediately; other redraws are queued.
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
        self._first = BUILD  # the earliest stage that is out of date
        session.reconfigured.connect(partial(self.queue, BUILD))
        session.recorded.connect(partial(self.queue, DRAW))
        session.selected.connect(partial(self.redo, MARK))
        view.installEventFilter(self)

    def redo(self, stage: int = BUILD) -> None:
        self._first = min(self._first, stage)
        self._catch_up()

    def queue(self, stage: int = BUILD) -> None:
        self._first = min(self._first, stage)
        if self._view.isVisible():
            self._session.redraws.add(self._catch_up)

    def eventFilter(self, _view: QObject, event: QEvent) -> bool:
        if (kind := event.type()) == QEvent.Type.Show:
            self.queue(self._first)
        elif kind == QEvent.Type.PaletteChange:
            self.queue(BUILD)
        return False

    def _catch_up(self) -> None:
        if self._view.isVisible() and self._session.current is not None:
            first, self._first = self._first, len(self._stages)
            for each in filter(None, self._stages[first:]):
                each()
