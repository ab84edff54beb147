"""Sequential certification beside --fixed, simulated on the published logs of Cohen et al.

Needs CLASSGUARD_REFERENCE_DATA.
"""

import sys
from pathlib import Path

import click
from reference import ROOT

from classguard.smoothing.certificates import Procedure

sys.path.append(str(Path(__file__).parents[1]))
import votes


@click.command(help=__doc__)
@click.option("--repeats", default=10)
@click.option("--lowest", default=0.5, help="The least top probability of an image that abstained.")
def main(repeats, lowest):
    for path in sorted(ROOT.glob("smoothing/*_sigma_*.tsv")):
        log, sigma = votes.read_log(path), float(path.stem.rpartition("_")[2])
        for kind in "fixed", "sequential":
            procedure = Procedure(sigma, 100_000, 0.001, fixed=kind == "fixed", radii=(sigma,))
            accuracy, samples = votes.replay(log, procedure, repeats, lowest=lowest)
            print(f"{path.stem}, radius σ, {kind}: {accuracy:.2%} with {samples:,.0f} samples")


if __name__ == "__main__":
    main()
