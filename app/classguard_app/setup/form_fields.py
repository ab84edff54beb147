"""Which settings the set-up form has, and how they depend on one another."""

from collections.abc import Mapping

from classguard.attacks.conditions import knows_rejector
from classguard.epsilons import DEFAULT_EPSILONS
from classguard.models.settings import DESCRIPTION
from classguard.options import SETTING
from classguard.runs.settings import RunSettings, as_text
from classguard.smoothing.settings import DenoiserSettings, SmoothingSettings

Texts = Mapping[str, str | None]
"""What is in each field. None is a blank."""

SOURCES = "model", "data"
PROTECTION = {"eps": "ε", "norm": "Norm"}
ATTACK = {
    "attack": "Method",
    "attack_goal": "Goal",
    "attack_eps": "ε",
    "attack_against": "Guard’s ε",
}
CERTIFY = {
    "method": "Bounds",
    "sigma": "Noise σ",
    "radius": "Radius",
    "samples": "Samples",
    "denoiser": "Denoiser",
}
SMOOTHING = {*SmoothingSettings.model_fields, *DenoiserSettings.model_fields} - {"sigma"}
ADVANCED = {
    name: name.replace("_", " ").capitalize()
    for name in RunSettings.model_fields
    if name not in (*SOURCES, "protect", *PROTECTION, *ATTACK, *CERTIFY)
}
DESCRIBING = {  # the fields that describe one model or dataset, and are cleared with it
    "model": (*DESCRIPTION, "weights", "trust", "force", "denoiser"),
    "data": ("labels", "columns", "white", "window", "label_map"),
}


def applies(name: str, texts: Texts) -> bool:
    if name in SMOOTHING:
        return texts["sigma"] is not None
    if name.startswith("attack_"):
        unused = "attack_goal" if knows_rejector(texts["attack"]) else "attack_against"
        return texts["attack"] != "none" and name != unused
    return True


def hints(texts: Texts) -> dict[str, str]:
    """The placeholder text of each blank field."""
    l2 = texts["norm"] == "l2"
    as_radius = l2 and texts["sigma"] is not None
    adaptive = knows_rejector(texts["attack"])
    least, *_, most = (as_text("eps", [size]) for size in DEFAULT_EPSILONS["l2" if l2 else "linf"])
    return {
        "model": "file, timm:name, hf:name…",
        "data": "folder, CSV, .npz, cifar10…",
        "eps": "as the radius" if as_radius else f"{least} to {most}, and smaller",
        "attack_eps": "½, 1 and 2 × the guard’s" if adaptive else "as for protection",
        "attack_against": "the middle ε",
        "sigma": "none; try 0.25",
        "radius": "σ/2, σ, 2σ, 3σ",
        "denoiser": "none; file or hf:name",
        "limit": "all images",
        "window": "DICOM: 40,400",
    }


def where_to_set(message: str) -> str:
    """A sentence that lists the message's settings which are under Advanced."""
    named = {name for name, _ in SETTING.findall(message)}
    titles = [title for name, title in ADVANCED.items() if name in named]
    return f"Under Advanced: {', '.join(titles)}." if titles else ""


def after_replacing(source: str, texts: Texts) -> Texts:
    """The fields to clear when the model or the data is replaced."""
    cleared = list(DESCRIBING[source])
    demo = [name for name in SOURCES if (texts[name] or "").startswith("demo:")]
    if demo and source not in demo:  # the demo's model and data are only used together
        cleared += [*demo, *ATTACK]
    return dict.fromkeys(cleared)


def after_switching_smoothing(texts: Texts) -> Texts:
    """Smoothing certifies in ℓ2, so the norm switches to ℓ2 unless the user has typed an ε."""
    changes: dict[str, str | None] = {} if texts["sigma"] else {"denoiser": None}
    if texts["eps"] is None:
        changes["norm"] = "l2" if texts["sigma"] else "linf"
        if texts["attack_eps"]:
            changes["attack_norm"] = texts["attack_norm"] or texts["norm"]
    return changes
