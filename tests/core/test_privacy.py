"""What is made from a run, to be handed on, holds no cell of the list but the paths."""

import csv
import zipfile

from PIL import Image

import classguard
import toys
from classguard.data.sources.image_files import passed_over

SECRET = b"quixote"


def contents(folder):
    for file in (each for each in folder.rglob("*") if each.is_file()):
        yield file.name, file.name.encode() + file.read_bytes()
        if zipfile.is_zipfile(file):
            with zipfile.ZipFile(file) as archive:
                yield from ((file.name, archive.read(name)) for name in archive.namelist())


def test_patients_reach_no_guard_report_or_export(tmp_path):
    images, labels = toys.labelled(toys.linear(), 60)
    (data := tmp_path / "Quixote ward").mkdir()
    with (data / "list.csv").open("w", newline="") as file:
        (writer := csv.writer(file)).writerow(["name", "path", "label", "patient"])
        for at, image in enumerate((255 * images).byte().permute(0, 2, 3, 1)):
            Image.fromarray(image.numpy()).save(data / f"{at}.png")
            label = toys.NAMES[labels[at]] if at else "ask Don Quixote"
            writer.writerow([f"Don Quixote {at}", f"{at}.png", label, f"quixote-{at // 2}"])
    (data / "1.png").write_bytes(b"not an image")
    about = {"class_names": toys.NAMES, "eps": 0.02, "trust": True, "out": tmp_path / "r.cgrun"}
    result = classguard.protect(f"{toys.__file__}:linear", data / "list.csv", "ant", **about)
    assert b"Don Quixote 7" in result.path.read_bytes()

    (out := tmp_path / "out").mkdir()
    result.calibrate(out / "guard.json", eps=0.02)
    classguard.Guard.load(out / "guard.json", trust=True).deploy(out / "deployed")
    for kind in ("html", "json"):
        classguard.report(result, out=out / f"report.{kind}")
    files = {"metrics": "m.csv", "samples": "s.csv", "witnesses": "w.npz", "images": "w"}
    result.export(**{part: out / name for part, name in files.items()})
    found = list(contents(out))
    assert len(found) > 10
    assert [name for name, content in found if SECRET in content.lower()] == []


def test_a_warning_about_files_does_not_take_a_name_for_a_suffix():
    (warning,) = passed_over(["Dr. Quixote", "a.heic"])
    assert warning.endswith("1 without a suffix, 1 .heic.")
