"""The choice of the rule that every view follows."""

from PySide6.QtWidgets import QComboBox

from classguard_app.session import Session
from classguard_app.widgets.text import chooser
from classguard_app.widgets.view_updater import ViewUpdater


def rule_chooser(session: Session, name: str) -> QComboBox:
    box = chooser(name, "Hold back by a witness, by the lack of a certificate, or by probability.")

    def fill() -> None:
        rules = session.on_screen.info.rules
        box.clear()
        box.addItems([str(rule) for rule in rules])
        box.setCurrentIndex(rules.index(session.on_screen.rule))

    box.activated.connect(lambda row: session.choose_rule(session.on_screen.info.rules[row]))
    ViewUpdater(box, session, fill)
    return box
