"""Memory that one batch frees serves the next."""

import os
import platform
import subprocess
import sys

import pytest

PROGRAM = """
import resource
from classguard.allocator import {name}

{name}()
for _ in range(3):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    activations = [bytearray(1 << 20) for _ in range(40)]
    del activations
print((resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before) * resource.getpagesize())
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="other allocators are left alone")
@pytest.mark.parametrize("name", ["keep_freed_memory", "free_a_large_block"])
def test_a_later_batch_faults_in_no_memory(name):
    plain = {key: value for key, value in os.environ.items() if "MALLOC" not in key + value.upper()}
    command = [sys.executable, "-c", PROGRAM.format(name=name)]
    assert int(subprocess.check_output(command, env=plain)) < 1 << 20
