"""What `classguard-gui` says where no window can open."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux can lack a display")


def refusal(**variables):
    screens = "DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"
    environment = {name: value for name, value in os.environ.items() if name not in screens}
    done = subprocess.run(
        [sys.executable, "-m", "classguard_app"],
        env=environment | variables,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 2, done.stderr
    (sentence,) = done.stderr.splitlines()
    return sentence


def test_without_a_display_it_points_to_the_command_line():
    assert "no display; run 'classguard demo'" in refusal()


def test_a_display_that_cannot_be_reached_is_explained():
    sentence = refusal(QT_QPA_PLATFORM="xcb")
    assert "cannot reach a display" in sentence or "lacks a system library" in sentence


def test_a_library_that_cannot_be_loaded_is_named(tmp_path):
    (tmp_path / "libxcb-cursor.so.0").touch()
    sentence = refusal(QT_QPA_PLATFORM="xcb", LD_LIBRARY_PATH=str(tmp_path))
    assert "libxcb-cursor.so.0" in sentence
    assert "docs/install.md" in sentence


def test_onnx_is_ready_before_the_window_and_its_telemetry_is_off():
    code = (
        "import os, sys; from classguard_app import launch; launch.preload(); "
        "print(os.environ['ORT_DISABLE_TELEMETRY'], {'ml_dtypes', 'onnxruntime'} <= {*sys.modules})"
    )
    environment = {name: value for name, value in os.environ.items() if "TELEMETRY" not in name}
    said = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert said.split() == ["1", "True"]
