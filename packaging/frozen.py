"""Where both programs of the one-folder app start. Each knows itself by its name."""

import logging
import sys
from pathlib import Path

# The app leaves triton out, and PyTorch would say so whenever torchvision is imported.
logging.getLogger("torch.utils.flop_counter").setLevel(logging.ERROR)

if Path(sys.executable).stem.endswith("-gui"):
    from classguard_app import launch

    launch.main()
else:
    from classguard.cli.launch import main

    main()
