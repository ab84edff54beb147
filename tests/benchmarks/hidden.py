"""How many of the airplanes that PGD-50 hides are rejected at the attack's own ε.

Needs CLASSGUARD_REFERENCE_DATA.
"""

import click
from reference import MODELS, cifar10, load

import classguard
from classguard.epsilons import DEFAULT_EPSILONS

LEVELS = (2, 4, 8, 16)


@click.command(help=__doc__)
@click.option("--model", "names", multiple=True, default=list(MODELS))
@click.option("--count", default=1000, help="Use the last so many test airplanes.")
def main(names, count):
    images, labels, _ = cifar10()
    airplanes = images[labels == 0][-count:], labels[labels == 0][-count:]
    epsilons = [level / 255 for level in LEVELS]
    for name in names:
        result = classguard.protect(
            load(name),
            airplanes,
            0,
            eps=DEFAULT_EPSILONS["linf"],
            attack_eps=epsilons,
            attack_goal="hide",
        )
        for attack, level in enumerate(LEVELS, 1):
            row = result.metrics(level / 255, attack)
            rejected = row.known_witnesses - row.search_failures
            print(
                f"{name}, {level}/255: {rejected} of {row.known_witnesses} rejected, "
                f"{row.inconclusive} inconclusive",
                flush=True,
            )


if __name__ == "__main__":
    main()
