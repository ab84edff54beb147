"""Keeping this machine's paths, and on request its file names, out of a report."""

import re
from pathlib import PureWindowsPath

from classguard.runs.info import RunInfo
from classguard.settings_file import PATHS

FILE_ENDING = r"\.(?:png|jpe?g|tiff?|bmp|gif|webp|dcm|nii|gz|zip|np[yz]|csv|txt|pdf|json|pth?|onnx)"
FOLDER = rf"""
    (?: [^\\/\s]* [\\/]
      # A name with spaces, unless the path has ended and this is the text after it:
      | (?: (?! {FILE_ENDING} \W ) [^\\/\n] )* [^\\/\s:=("'~]     # no file, nor another path,
        (?! (?<=\d) / \d+ (?! [\w\\/] | \.\w ) | (?<=\ and) /or\b )  # nor 4/5, nor and/or
        [\\/] )"""
ABSOLUTE = re.compile(
    rf"""
    (?: \b (?: file | smb | afp | nfs | s?ftp ) : [\\/]+
      | (?<![a-z\d]) [a-z] : [\\/] | \\\\ | (?<![\w:/]) // (?=\w)   # a drive or a share
      | (?: (?<![\w/]) ~ (?:[a-z_][\w.-]*)? | \$\{{?[a-z_]+\}}? | %[a-z_]+% ) [\\/]   # a home
      | (?<![a-z\d/]) (?<!\.\.) (?<!^\.) (?<!\s\.)
        / (?= (?: home | users | root | mnt | media | volumes | data | srv | tmp | var ) / )
      # Any other slash must start a word, and lead to a folder's name or a file's.
      | (?<! [\w/.)\]%°~+\-\u2013\u2212] )
        / (?= [^\W\d] [^\s/]* / | [^\s/] [^/\n]* / \S* \.[a-z] )
    ) {FOLDER}*""",
    re.IGNORECASE | re.VERBOSE,
)
"""The folders of an absolute path inside a text."""

LABELS = re.compile(r"(?<=no class of the model's) \(.*\)(?=, and )", re.DOTALL)
"""The cells that a warning quotes. Being no class, they may be anything, such as a name."""


def file_name(path: str) -> str:
    """A relative path stays as it is."""
    absolute = path.startswith(("/", "~")) or PureWindowsPath(path).is_absolute()
    return PureWindowsPath(path).name if absolute else path


def without_folders(text: str) -> str:
    return ABSOLUTE.sub("", text)


def public_warnings(info: RunInfo) -> tuple[str, ...]:
    return tuple(without_folders(LABELS.sub("", each)) for each in info.warnings)


def public(info: RunInfo, names: bool) -> RunInfo:
    """The same run, as a report may describe it."""
    sources = {
        name: value for name in PATHS if isinstance(value := getattr(info.settings, name), str)
    }
    changes = {name: file_name(value) if names else name.upper() for name, value in sources.items()}
    hidden = {
        "model_name": "the model",
        "data_name": "the data",
        "denoiser_name": info.denoiser_name and "unnamed",
    }
    settings = info.settings.model_copy(update=changes)
    files = tuple((name if names else "the file", digest) for name, digest in info.model_files)
    update = {
        "model_files": files,
        "settings": settings,
        "notes": public_warnings(info),
    }
    return info.model_copy(update=update if names else {**update, **hidden})
