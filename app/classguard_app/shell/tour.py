"""The demo's introduction: a few sentences, each on the page that it speaks of."""

from PySide6.QtCore import Signal

from classguard_app.widgets.buttons import Button
from classguard_app.widgets.notices import Notice

STOPS = (
    (
        "Results",
        "This model sorts clothes, and must not miss a coat. The counts say how many coats it "
        "still misses, and how many images are sent to review to catch the rest.",
    ),
    (
        "Results",
        "Drag the slider. Further right, more misses are caught, and more images are sent to "
        "review. Click any count to see its images.",
    ),
    (
        "Results",
        "Click an image to see why it was sent to review: z* is almost the same picture, and the "
        "model calls it a coat.",
    ),
    (
        "Decide",
        "Say how many coats may be missed. Once the run has finished, Decide finds the cheapest "
        "guard that keeps that promise. Save it, and Review applies it to a folder.",
    ),
    ("Set up", "Now your own: choose a model and data, tick the classes to protect, and Run."),
)


class Tour(Notice):
    wants_step = Signal(str)
    ended = Signal()

    def __init__(self) -> None:
        self.back, self.next = Button("Back", look="quiet"), Button("Next")
        self.dismiss = Button("", "End the tour", "close", "quiet")
        super().__init__(self.back, self.next, self.dismiss)
        self._place = 0
        self.back.clicked.connect(lambda: self.go_to(self._place - 1))
        self.next.clicked.connect(lambda: self.go_to(self._place + 1))
        self.dismiss.clicked.connect(lambda: self.go_to(len(STOPS)))

    def give_way(self, to_error: bool) -> None:
        """One notice at a time above the page leaves the images their room."""
        self.setVisible(bool(self.message.text()) and not to_error)

    def go_to(self, place: int) -> None:
        self._place = place
        if place == len(STOPS):
            self.say("")
            self.ended.emit()
            return
        step, text = STOPS[place]
        self.say(f"{place + 1} of {len(STOPS)}.  {text}")
        self.back.setEnabled(place > 0)
        self.next.setText("Next" if place + 1 < len(STOPS) else "Done")
        self.wants_step.emit(step)
