"""What branch and bound proves on resnet_2b at 2/255, and how long CROWN takes for a radius.

The parts are the competition's 41 `unsat` properties of that network, plain robustness, protection
of the airplanes, and the competition's `sat` properties, of which none may be proved.

The problems and each result are kept in --cache, so the benchmark can be stopped and continued,
and then reads only the networks. One process takes the open problems in rounds of rising budget.
Needs CLASSGUARD_REFERENCE_DATA.
"""

import json
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from statistics import median

import click
import numpy as np
import torch
from competition import NORMALISATIONS, properties
from reference import ROOT, cifar10, timed

import classguard
from classguard.bounds.radii import Bounder
from classguard.models.margins import target_classes
from classguard.protection.proofs import prove
from classguard.runs.settings import SetupSettings
from classguard.runs.setup.assembly import set_up
from classguard.steps import finish

EPS, AIRPLANE, DATA = 2 / 255, 0, ROOT / "cifar10/test.npz"
RESNET = "vnncomp2021/cifar10_resnet/nets/resnet_2b.onnx"
BUDGETS = {"properties": 120, "robust": 30, "protected": 30, "sat": 8}  # seconds
ROUNDS = 2, 8, 30

bounders = {}


def options_of(model, device="cpu"):
    mean, std = NORMALISATIONS[Path(model).parts[1]]
    return {"model": ROOT / model, "mean": mean, "std": std, "device": device}


def problems_of(part, count):
    """By name: a model, an image, the protected classes and an ε. And how many they are part of.

    Of the images, they are those that the model gets right and the search leaves open.
    """
    if part in ("properties", "sat"):
        which = (None, "sat") if part == "sat" else ("cifar10_resnet", "unsat")
        listed = list(properties(ROOT, *which))[:count]
        return {
            e.name: (str(e.model.relative_to(ROOT)), torch.tensor(e.image), [], e.eps)
            for e in listed
        }, len(listed)
    given = {"data": DATA, "eps": EPS, "limit": count, **options_of(RESNET)}
    if protected := [AIRPLANE] * (part == "protected"):
        run = classguard.protect(protect=protected, **given)
    else:
        run = classguard.reject(cost=False, **given)
    right, images = (run.predictions() == run.labels) | bool(protected), cifar10()[0]
    kept = run.index[right & (run.distances() > EPS)].tolist()
    return {str(at): (RESNET, images[at].clone(), protected, EPS) for at in kept}, count


def posed(model, image, protected):
    if model not in bounders:
        settings = SetupSettings.parse({"data": "python:", **options_of(model)})
        setup = set_up(settings, data=(image[None], [0]))
        bounders[model] = Bounder(setup.classifier, setup.images, "linf", "branch")
    classifier = bounders[model].classifier
    logits, mask = classifier.logits(image[None]), classifier.mask(protected)
    return bounders[model], (image, int(logits.argmax()), target_classes(logits, mask)[0])


def try_crown(problem):
    (bounder, (image, predicted, targets)), eps = posed(*problem[:3]), problem[3]
    claim = bounder.claims(image[None], torch.tensor([predicted]), targets[None])
    crown = bounder.in_float32(bounder.margins(claim, bounder.ball(claim, eps)))
    margin = float(claim.surplus(finish(crown)))
    return {"margin": margin, "outcome": "CROWN" if margin > 0 else "open", "effort": 0}


def try_branching(budget, clock, deadline, problem):
    if time.time() > deadline:
        return {}
    (bounder, shown), began = posed(*problem[:3]), clock()
    proof = finish(prove(bounder, *shown, [problem[3]], budget, clock))
    outcome = "witness" if proof.witness else "branch" if proof.radius > 0 else "open"
    effort = budget * torch.get_num_threads()
    return {"outcome": outcome, "effort": effort, "seconds": clock() - began}


class Problems:
    """One part of the benchmark. `each` maps a function over problems."""

    def __init__(self, cache, part, count, each):
        if not (listed := cache / f"{part}-{count}.pt").exists():
            torch.save(problems_of(part, count), listed)
        self.problems, self.total = torch.load(listed)
        self.path, self.each = cache / f"{part}.json", each
        self.known = json.loads(self.path.read_text()) if self.path.exists() else {}

    def work(self, budget, clock, deadline):
        """Take the open problems, those nearest to CROWN's reach first. One is tried again only
        with more core-seconds than it has had."""
        known, effort = self.known, budget * torch.get_num_threads()
        self._try(try_crown, [name for name in self.problems if name not in known])
        names = sorted(self.problems, key=lambda name: -known[name]["margin"])
        left = [n for n in names if known[n]["outcome"] == "open" and known[n]["effort"] < effort]
        self._try(partial(try_branching, budget, clock, deadline), left)

    def _try(self, attempt, names):
        results = self.each(attempt, [self.problems[name] for name in names])
        for name, result in zip(names, results, strict=True):
            self.known[name] = self.known.get(name, {}) | result
            (scratch := self.path.with_suffix(".part")).write_text(json.dumps(self.known))
            scratch.replace(self.path)

    def summary(self, budget):
        known, total = [self.known[name] for name in self.problems], self.total
        times = [e["seconds"] for e in known if e["outcome"] == "branch" and e["seconds"] <= budget]
        found = Counter(each["outcome"] for each in known)
        proved, left = found["CROWN"] + len(times), len(known) - found["CROWN"]
        return (
            f"{proved} of {total} proved ({proved / total:.1%}), {found['CROWN']} by CROWN. Of its "
            f"{left} open, {len(times)} are proved (median {median(times or [np.nan]):.1f} s, at "
            f"most {max(times, default=np.nan):.1f} s), {found['witness']} have a witness, and "
            f"{left - len(times) - found['witness']} stay open, after at least "
            f"{min((e['effort'] for e in known if e['outcome'] == 'open'), default=0):g} core-s."
        )


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice([*BUDGETS, "radii"]))
@click.option("--count", default=200, help="Images, and at most so many properties.")
@click.option("--budget", type=float, help="Seconds each. [default: 120, 30, 30 and 8]")
@click.option("--minutes", default=np.inf, help="Start no proof after so long.")
@click.option("--processes", default=1, help="If several, each has one thread.")
@click.option("--radii-count", default=100)
@click.option("--device", default="cpu", help="For the radii.")
@click.option("--cache", type=Path, default=Path(tempfile.gettempdir(), "classguard-proofs"))
@click.option("--cpu-time", is_flag=True, help="Count a process's CPU time, on a busy machine.")
def main(parts, count, budget, minutes, processes, radii_count, device, cache, cpu_time):
    deadline, threads = time.time() + 60 * minutes, torch.get_num_threads()
    cache.mkdir(parents=True, exist_ok=True)
    clock = time.process_time if cpu_time else time.perf_counter
    limits = {part: budget or BUDGETS[part] for part in BUDGETS if part in parts or not parts}
    pool = None
    if processes > 1:
        torch.set_num_threads(1)
        pool = ProcessPoolExecutor(processes, get_context("spawn"), torch.set_num_threads, (1,))
    with pool or nullcontext():
        chosen = {part: Problems(cache, part, count, pool.map if pool else map) for part in limits}
        for seconds in sorted({*ROUNDS, *limits.values()}):
            for part, problems in chosen.items():
                if seconds == limits[part] or (seconds < limits[part] and not pool):
                    problems.work(seconds, clock, deadline)
                    print(f"{part}, {seconds:g} s: {problems.summary(limits[part])}", flush=True)
    if "radii" in parts or not parts:
        torch.set_num_threads(threads)
        given = {"data": DATA, "eps": EPS, "limit": radii_count, **options_of(RESNET, device)}
        began = time.process_time()
        run, took = timed(lambda: classguard.bound(**given))
        print(
            f"CROWN's radii on {device}: {took / radii_count:.4f} s an image, with the check and "
            f"the search ({(time.process_time() - began) / radii_count:.4f} s of CPU). Their mean "
            f"is {255 * np.nanmean(run.radii()):.4f}/255, and {run.certified_accuracy(EPS):.1%} of "
            "the images are verified."
        )


if __name__ == "__main__":
    main()
