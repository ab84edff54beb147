"""What the window asks of the interpreter while a long job runs."""

import time

from PySide6.QtCore import QObject, QTimer

from classguard_app.open_run import redraw_pause
from classguard_app.worker import Worker

FRAME_MS, NOTICEABLE_MS = 1000 / 60, 100


def test_a_run_is_drawn_often_at_first_and_never_left_for_long():
    times = [0.0]
    while times[-1] < 90:
        times.append(times[-1] + redraw_pause(0.01, times[-1]))
    assert sum(each < 3 for each in times) >= 10
    assert len(times) < 60
    assert redraw_pause(10, 3600) < 5


def test_drawing_takes_under_a_tenth_of_a_runs_time():
    for took in (0.001, 0.05, 0.2):
        assert took / (took + redraw_pause(took, 0)) < 0.1


def test_a_worker_is_prompt_only_while_somebody_waits(qtbot):
    owner, heard = QObject(), []
    worker = Worker("engine", owner)
    timer = worker.findChild(QTimer)
    endless = (time.sleep(0.001) for _ in iter(int, 1))
    long = worker.submit(endless, heard.append, heard.append, urgent=False)
    calm = timer.interval()
    worker.call(lambda: "answer", heard.append, lambda _: None)
    assert timer.interval() < FRAME_MS < calm < NOTICEABLE_MS
    qtbot.waitUntil(lambda: heard == ["answer"] and timer.interval() == calm)
    long.stop()
    qtbot.waitUntil(lambda: not timer.isActive())
    assert heard[-1].stopped
    worker.shut_down()
