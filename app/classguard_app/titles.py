"""What the window calls each setting and its choices, in forms and in messages alike."""

from classguard.attacks.conditions import CONDITIONS
from classguard.epsilons import NORM_SYMBOLS

TITLES = {
    "eps": "ε",
    "views": "Mirrored and shifted views",
    "shift": "Camera changes",
    "threshold": "Your threshold",
    "cost": "Cost and risk",
    "limit": "Number of images",
    "stratify": "Half of them from the protected classes",
    "holdout": "Held-out images",
    "subset": "Only these classes",
    "preset": "ImageNet subset",
    "attack_goal": "Attacker’s goal",
    "attack_eps": "Attack ε",
    "attack_against": "Guard’s ε",
    "method": "Bounds",
    "budget": "Seconds per image",
    "rule": "Send to review",
    "sigma": "Noise σ",
    "samples": "Noisy copies",
    "selection": "Copies to choose a class",
    "alpha": "Chance of a wrong proof",
    "fixed": "Use every noisy copy",
    "denoiser_range": "Denoiser’s pixel range",
    "size": "Input size",
    "fit": "Resizing",
    "mean": "Normalisation mean",
    "std": "Normalisation std",
    "channel_order": "Colour order",
    "multi_label": "Several findings per image",
    "arch": "Architecture",
    "arch_options": "Architecture options",
    "shortcut": "ResNet shortcut",
    "weights": "Weights file",
    "weights_key": "Set of weights",
    "output": "Output with the scores",
    "trust": "Let the model run its code",
    "labels": "Labels file",
    "columns": "Columns of the list",
    "white": "Pixel value of white",
    "window": "DICOM window",
    "precision": "Precision of gradients",
    "seed": "Random seed",
    "storage": "Storage for pictures, MB",
    "force": "Ignore faults",
    "rate": "Learning rate",
    "micro_batch": "Images per pass",
    "augment": "Augmentation",
    "miss": "Miss at most",
    "review": "Review at most",
    "under": "Cover these too",
    "attacker": "Any attack within",
    "volume": "Images a day",
    "prevalence": "Protected share",
    "present": "Threshold today",
}
WORDS = {
    **{str(name): symbol for name, symbol in NORM_SYMBOLS.items()},
    **{name: condition.title for name, condition in CONDITIONS.items()},
    "random": "Random target",
    "hide": "Hide the protected",
    "interval": "Intervals",
    "dual": "Wong–Kolter dual",
    "crown": "CROWN",
    "alpha-crown": "α-CROWN",
    "branch": "Branch and bound",
    "search": "Images with a witness",
    "strict": "Images without a proof",
    "rgb": "RGB",
    "bgr": "BGR",
    "crop": "Crop to the centre",
    "squash": "Squash to fit",
    "pad": "Pad with black",
    "float32": "float32",
    "bfloat16": "bfloat16",
    "unit": "[0, 1]",
    "signed": "[−1, 1]",
    "gaussian": "Gaussian noise",
    "bounds": "Convex bounds",
    "denoiser": "Denoiser, for squared error",
    "stability": "Denoiser, for stability",
    "worst": "Worst case",
    "cifar10": "The paper’s, for CIFAR-10",
    "imagenet": "The paper’s, for ImageNet",
    "imagenet-100": "ImageNet-100",
    "imagenet-a": "ImageNet-A",
    "sgd": "SGD",
    "shift-flip": "Shift and mirror",
    "crop-flip": "Crop and mirror",
    "true": "Yes",
    "false": "No",
}
ANY_CHANGE, CHEAPEST = "Any change of class", "The cheapest rule"
COMMANDS = {  # what stands for each of the command line's
    "'classguard certify'": "`sigma`",
    "'classguard reject'": f"“{ANY_CHANGE}”",
    "'classguard train'": "the Train page",
    "'classguard resume'": "Resume",
    "`rule='best'`": f"“{CHEAPEST}”",
}


def title(name: str) -> str:
    return TITLES.get(name, name.replace("_", " ").capitalize())


def titled_value(name: str, value: str | None) -> str:
    """A field's title, and the value as the field shows it."""
    if not value:
        return title(name)
    word = value.capitalize() if name == "search" else WORDS.get(value.lower(), value)
    return f"{title(name)}: {word}"


def without_commands(text: str) -> str:
    for command, instead in COMMANDS.items():
        text = text.replace(command, instead)
    return text
