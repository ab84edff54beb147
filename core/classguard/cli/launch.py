"""Where the `classguard` program starts: settings for its whole process, and then the command."""

import atexit
import gc

from classguard.allocator import keep_freed_memory

FULL_COLLECTION_EVERY = 1000  # collections of the middle generation, in place of 10


def main() -> None:
    # torch and the model libraries make a million objects that never become garbage. Going through
    # them would take a fifth of the time of the imports, and as long again on the way out.
    young, middle, _ = gc.get_threshold()
    gc.set_threshold(young, middle, FULL_COLLECTION_EVERY)
    atexit.register(gc.freeze)
    keep_freed_memory()

    from classguard.cli import main as commands

    commands.main()
