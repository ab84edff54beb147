"""Set classguard up in .venv, then open it or test it. Needs nothing but Python.

python3 packaging/bootstrap.py              open the app, with the demo ready
python3 packaging/bootstrap.py test [ARGS]  run the tests, passing ARGS to pytest
python3 packaging/bootstrap.py app          build the desktop app, in dist/classguard
"""

from __future__ import annotations

import hashlib
import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"
PYTHON = str(VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python"))
OLDEST_PYTHON = (3, 11)

# What Qt's wheels expect a Linux system to have, by the command that installs it.
QT_LIBRARIES = {
    "apt-get install -y --no-upgrade": "libegl1 libgl1 libglib2.0-0 libdbus-1-3 "
    "libfontconfig1 fonts-dejavu-core libxkbcommon-x11-0 libx11-xcb1 libxcb-cursor0 libxcb-icccm4 "
    "libxcb-image0 libxcb-keysyms1 libxcb-randr0 libxcb-render-util0 libxcb-shape0 libxcb-xkb1 "
    "libwayland-cursor0",
    "dnf install -y": "mesa-libEGL mesa-libGL glib2 dbus-libs fontconfig dejavu-sans-fonts "
    "libxkbcommon-x11 xcb-util-cursor xcb-util-wm xcb-util-image xcb-util-keysyms",
    "pacman -S --needed --noconfirm": "libglvnd glib2 dbus fontconfig ttf-dejavu "
    "libxkbcommon-x11 xcb-util-cursor xcb-util-wm xcb-util-image xcb-util-keysyms",
}
QT_PROBE = """
from PySide6.QtGui import QFontDatabase
from PySide6.QtWidgets import QApplication
application = QApplication([])
assert QFontDatabase.families()
"""


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def works(*command: str, **environment: str) -> bool:
    try:
        done = subprocess.run(command, env={**os.environ, **environment}, capture_output=True)
    except OSError:
        return False
    return done.returncode == 0


def install_system_packages(installer: str, packages: str) -> None:
    sudo = [] if os.geteuid() == 0 or not shutil.which("sudo") else ["sudo"]
    command = [*sudo, *installer.split(), *packages.split()]
    say("Installing system packages: " + " ".join(command))
    if installer.startswith("apt-get"):
        subprocess.run([*sudo, "apt-get", "update"], stdout=sys.stderr)
    if subprocess.run(command, stdout=sys.stderr).returncode:
        say("That failed. Run it as an administrator, then start again.")


def install_torch_for_gpu() -> None:
    """Where PyPI's PyTorch would leave an NVIDIA GPU unused. One that is installed is kept."""
    sys.path.insert(0, str(ROOT / "core"))
    from classguard.models import nvidia

    build = next(filter(None, map(nvidia.suitable_build, nvidia.cards())), None)
    if build is None or build.on_pypi or works(PYTHON, "-m", "pip", "show", "torch"):
        return
    say(f"Installing PyTorch for CUDA {build.cuda}, which suits this machine's GPU and driver.")
    if subprocess.run(
        [PYTHON, "-m", "pip", "install", *build.packages], stdout=sys.stderr
    ).returncode:
        say("That failed, so PyPI's build is used; 'classguard doctor' says how to replace it.")


def make_environment(requirement: str) -> None:
    """Does nothing once this requirement is installed from this pyproject.toml."""
    recipe = (ROOT / "pyproject.toml").read_bytes() + f"{ROOT} {requirement}".encode()
    stamp = VENV / ("installed-" + hashlib.sha256(recipe).hexdigest()[:16])
    if stamp.exists():
        return
    if not works(PYTHON, "-m", "pip", "--version"):
        if importlib.util.find_spec("ensurepip") is None and shutil.which("apt-get"):
            version = "{}.{}".format(*sys.version_info)
            install_system_packages("apt-get install -y", f"python{version}-venv")
        subprocess.run([sys.executable, "-m", "venv", str(VENV)], check=True)
    say("Installing classguard into .venv. PyTorch is large, so the first time takes minutes.")
    install_torch_for_gpu()
    install = [PYTHON, "-m", "pip", "install", "--editable", requirement]
    subprocess.run(install, cwd=ROOT, stdout=sys.stderr, check=True)
    stamp.touch()


def install_qt_libraries(more: str = "") -> None:
    for installer, packages in QT_LIBRARIES.items():
        if shutil.which(installer.split()[0]):
            install_system_packages(installer, f"{packages} {more}")
            return


def qt_starts(**environment: str) -> bool:
    """Whether it does, after installing its system libraries if they are missing."""
    if works(PYTHON, "-c", QT_PROBE, **environment):
        return True
    install_qt_libraries()
    return works(PYTHON, "-c", QT_PROBE, **environment)


def command_for(arguments: list[str]) -> list[str]:
    if arguments[:1] == ["test"]:
        make_environment(".[dev]")
        if not qt_starts(QT_QPA_PLATFORM="offscreen"):
            sys.exit("Qt cannot start without its system libraries; see docs/install.md.")
        return ["pytest", *arguments[1:]]
    if arguments == ["app"]:
        make_environment(".[app]")
        if sys.platform == "linux":  # the app takes Qt's system libraries along
            install_qt_libraries("binutils")
        say("Building dist/classguard. It takes minutes, and warns of libraries that it can skip.")
        return ["PyInstaller", "--noconfirm", "--log-level", "WARN", "packaging/classguard.spec"]
    if arguments:
        sys.exit(__doc__)
    make_environment(".")
    display = "from classguard_app.launch import has_display; assert has_display()"
    if works(PYTHON, "-c", display) and qt_starts():
        return ["classguard_app", "--demo"]
    say("No window can be opened here, so the demo runs in the terminal.")
    return ["classguard", "demo"]


def main() -> int:
    if sys.version_info < OLDEST_PYTHON:
        sys.exit("classguard needs Python {}.{} or newer.".format(*OLDEST_PYTHON))
    try:
        return subprocess.call([PYTHON, "-m", *command_for(sys.argv[1:])], cwd=ROOT)
    except subprocess.CalledProcessError:
        sys.exit("The set-up failed; the lines above say why.")
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
