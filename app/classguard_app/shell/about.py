"""The About box, with a short glossary."""

from importlib.metadata import version

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QFormLayout, QLabel, QWidget

from classguard_app.widgets.layouts import column
from classguard_app.widgets.text import label
from classguard_app.widgets.theme import GAP, PAD, TITLE, WIDE

WORDS = {
    "Protected classes": "Those that must not be missed.",
    "Miss": "An image of a protected class that the model puts in another.",
    "Witness, z*": "A slightly changed image that the model puts in a protected class.",
    "ε": "The size of change that counts as slight. In ℓ∞, 8/255 moves no pixel by over 8 levels.",
    "Flagged": "Put in a protected class by the model itself.",
    "Sent to review": "Not flagged, but suspect by the rule, so a person decides.",
    "Guard": "A rule and its level, saved for use on new images.",
    "No witness found": "The search found none. That is no proof that there is none.",
    "Inconclusive": "It could not be read or searched, so it is sent to review.",
    "Unfamiliar": "Far from the images that a guard was calibrated on, so it is sent to review.",
    "Certified": "Proved to have no witness within ε.",
    "σ": "The size of the noise that smoothing adds, for proofs about a majority vote.",
}


class AboutDialog(QDialog):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("About classguard")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        words = QFormLayout(horizontalSpacing=WIDE, verticalSpacing=GAP)
        for word, meaning in WORDS.items():
            (name := label(word, bold=True, wrap=False)).fit_to(word)
            words.addRow(name, QLabel(meaning))
        close = QDialogButtonBox(QDialogButtonBox.StandardButton.Close)
        close.rejected.connect(self.reject)
        title = label(f"classguard {version('classguard')}", scale=TITLE, bold=True, wrap=False)
        column(title, words, close, on=self, spacing=PAD).setContentsMargins(*[WIDE] * 4)
