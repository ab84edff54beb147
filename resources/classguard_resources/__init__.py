"""The files that ship with classguard."""

from pathlib import Path

ROOT = Path(__file__).parent
DEMO = ROOT / "demo"
ICON = ROOT / "icon.svg"
ARCHITECTURES = ROOT / "architectures.csv"
TEMPLATES = ROOT / "templates"
PAPER = {f"paper:{file.stem}": file for file in sorted((ROOT / "paper").glob("*.toml"))}
