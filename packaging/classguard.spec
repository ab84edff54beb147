# The one-folder app: the window and the command line, which share one set of libraries.
# Build it with `python3 packaging/bootstrap.py app`.
import shutil
import sys
from pathlib import Path

from PyInstaller.utils.hooks import (
    collect_data_files,
    collect_dynamic_libs,
    collect_submodules,
    copy_metadata,
)
from PySide6.QtCore import QSize
from PySide6.QtGui import QImageReader

from classguard_resources import ICON

HERE = Path(SPECPATH)
ROOT = HERE.parent

icon = Path(workpath, "classguard.png")
drawing = QImageReader(str(ICON))
drawing.setScaledSize(QSize(256, 256))
assert drawing.read().save(str(icon))

found = Analysis(
    [str(HERE / "frozen.py")],
    pathex=[str(ROOT / name) for name in ("core", "app", "resources")],
    # These are imported by name, or on first use.
    hiddenimports=[
        *collect_submodules("classguard"),
        *collect_submodules("classguard_app"),
        *collect_submodules("imagecodecs"),
        *collect_submodules("pydicom.pixels"),
        *("scipy.special", "scipy.optimize"),
        *("matplotlib.backends.backend_agg", "matplotlib.backends.backend_svg"),
    ],
    binaries=[
        # torchvision loads its operators by path, under names that change between releases.
        *collect_dynamic_libs("torchvision", search_patterns=["*.so", "*.pyd", "*.d[ly]*"]),
        # NVRTC opens this when PyTorch first compiles a kernel, so no library lists it as needed.
        *collect_dynamic_libs("nvidia", search_patterns=["libnvrtc-builtins.so*"]),
    ],
    datas=[
        *collect_data_files("classguard_resources"),
        *collect_data_files("qtawesome"),
        *collect_data_files("timm"),
        *collect_data_files("kernels"),  # transformers imports it
        *copy_metadata("classguard", recursive=True),
        *copy_metadata("diffusers", recursive=True),
    ],
    excludes=["tkinter", "triton", "pytest", "hypothesis", "mypy"],
    # TorchScript and onnxscript read the source of what they compile.
    module_collection_mode=dict.fromkeys(("timm", "diffusers", "onnxscript"), "pyz+py"),
)
code = PYZ(found.pure)
programs = [
    EXE(
        code,
        found.scripts,
        exclude_binaries=True,
        name=name,
        console=name == "classguard",
        icon=None if sys.platform == "linux" else str(icon),
    )
    for name in ("classguard", "classguard-gui")
]
COLLECT(*programs, found.binaries, found.datas, name="classguard")

beside = [icon, ROOT / "LICENSE", ROOT / "THIRD_PARTY.md"]
if sys.platform == "linux":
    beside += [HERE / "classguard.desktop", HERE / "add-to-menu"]
for file in beside:
    shutil.copy(file, Path(DISTPATH, "classguard"))
