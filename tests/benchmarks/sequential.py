"""Sequential certification beside --fixed, simulated on the published logs of Cohen et al.

Needs CLASSGUARD_REFERENCE_DATA.
"""

import sys
from pathlib import Path

from reference import ROOT

from classguard.smoothing.certificates import Procedure

sys.path.append(str(Path(__file__).parents[1]))
import votes

REPEATS = 10

if __name__ == "__main__":
    for path in sorted(ROOT.glob("smoothing/*_sigma_*.tsv")):
        log, sigma = votes.read_log(path), float(path.stem.rpartition("_")[2])
        (fixed, _), (accuracy, samples) = (
            votes.replay(
                log, Procedure(sigma, 100_000, 0.001, fixed=fixed, radii=(sigma,)), REPEATS
            )
            for fixed in (True, False)
        )
        print(
            f"{path.stem}, radius σ: {fixed:.2%} fixed, {accuracy:.2%} with {samples:,.0f} samples"
        )
