"""Where both programs of the one-folder app start. Each knows itself by its name."""

import sys
from pathlib import Path

if Path(sys.executable).stem.endswith("-gui"):
    from classguard_app import launch

    launch.main()
else:
    from classguard.cli import main

    main.main()
