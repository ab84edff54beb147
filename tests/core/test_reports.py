import base64
import csv
import io
import json
import re
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image
from pypdf import PdfReader

import classguard
import toys
from classguard import InputError
from classguard.reports.documents.privacy import without_folders
from classguard.runs.store.runfile import Mark, RunFile

NAMES = ["<b>x", "50%_a&b", "=1+1", "歩行者"]
NOTE = "#panic() $x$ \\input{a} <script>"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Its images are files in a secret folder, which a list names by their absolute paths."""
    folder, model = tmp_path_factory.mktemp("secret folder"), toys.linear()
    x, labels = toys.labelled(model)
    with (folder / "ward.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerow(["path", "label"])
        for index, label in enumerate(labels):
            path = folder / f"patient{index}&_%.png"
            Image.fromarray((255 * x[index]).byte().permute(1, 2, 0).numpy()).save(path)
            csv.writer(file).writerow([path, NAMES[label]])
    result = classguard.protect(
        model,
        folder / "ward.csv",
        NAMES[:2],
        class_names=NAMES,
        attack="fgsm",
        attack_eps=0.01,
        out=folder / "run",
    )
    with RunFile(result.path) as file:
        for index in range(6):
            file.mark(index, Mark(True, f"{NOTE} see {folder}/scan.dcm"))
    return result


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.text, self.tags, self.sources = "", set(), []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def text_of(path):
    if path.suffix == ".pdf":
        return " ".join(" ".join(page.extract_text().split()) for page in PdfReader(path).pages)
    if path.suffix == ".json":
        return str(json.loads(path.read_bytes())).replace("\\\\", "\\")
    return Page(path).text


def test_a_long_word_beside_the_pictures_is_wrapped_in_a_pdf(run, tmp_path):
    with RunFile(shutil.copy(run.path, tmp_path / "run")) as file:
        for index in range(6):
            file.mark(index, Mark(True, "W" * 64))
    classguard.report(tmp_path / "run", out=tmp_path / "report.pdf")
    lines = re.findall("W{2,}", text_of(tmp_path / "report.pdf"))
    assert sum(map(len, lines)) == 6 * 64
    assert max(map(len, lines)) <= 50  # a W is 8 points wide, and the column up to 400


@pytest.mark.parametrize("kind", ["html", "pdf", "json"])
def test_names_stay_text_and_no_folder_is_given_away(run, tmp_path, kind):
    classguard.report(run, out=(path := tmp_path / f"report.{kind}"), eps="4/255")
    text = text_of(path)
    # A PDF can only hold the glyphs that some font of this machine has.
    for wanted in (*NAMES[: 3 if kind == "pdf" else 4], NOTE, "patient3&_%.png", "scan.dcm"):
        assert wanted.replace(" ", "") in text.replace(" ", "")
    assert f"{run.rejected('4/255').mean():.1%} of images go to review" in text
    assert "secret" not in text
    assert "partial" not in text


def test_the_html_is_self_contained_and_shows_the_stored_pictures(run, tmp_path):
    classguard.report(run, out=tmp_path / "r.html")
    page = Page(tmp_path / "r.html")
    assert "script" not in page.tags
    assert all(source.startswith("data:image/") for source in page.sources)
    shown = [
        np.array(Image.open(io.BytesIO(base64.b64decode(source.partition(",")[2]))))[::28, ::28]
        for source in page.sources
        if "png" in source[:20]
    ]
    for index in range(6):
        marked = np.rint(255 * run.pictures(index).clean.image).transpose(1, 2, 0)
        assert any(np.array_equal(each, marked) for each in shown)


def test_pictures_names_and_notes_can_be_left_out(run, tmp_path):
    made = classguard.report(run, out=tmp_path / "r.html", pictures=False, names=False, notes=False)
    page = Page(tmp_path / "r.html")
    assert not re.search(r"patient|\bward|scan", page.text)
    assert all(source.startswith("data:image/svg") for source in page.sources)
    assert len(made.contents) == 1
    made = classguard.report(run, out=tmp_path / "r.html", gallery=2)
    named = set(re.findall(r"patient\d+", Page(tmp_path / "r.html").text))
    assert len(named) > 6  # those that are marked
    assert made.contents[1] == f"Pictures of {len(named)} of your images"


def test_latex_escapes_every_special_character(run, tmp_path):
    classguard.report(run, run, out=tmp_path / "r.tex", figures=tmp_path)
    text = (tmp_path / "r.tex").read_text("utf-8")
    for wanted in (r"\textless{}b\textgreater{}x", r"50\%\_a\&b", r"\textbackslash{}input\{a\}"):
        assert wanted in text
    assert {"A-trade-off.svg", "comparison-1.png"} <= {path.name for path in tmp_path.iterdir()}
    if shutil.which("lualatex"):
        subprocess.run(["lualatex", "-halt-on-error", "r.tex"], cwd=tmp_path, check=True)


def test_several_runs_share_a_table_and_a_partial_one_says_so(run, tmp_path):
    model = toys.linear()
    settings = classguard.RunSettings.parse(
        {"model": "python:", "data": "python:", "protect": 0, "sigma": 0.1, "samples": 200}
    )
    events = classguard.run(settings, tmp_path / "run", False, model, toys.labelled(model))
    next(event for event in events if getattr(event, "done", 0))
    events.close()
    made = classguard.report(run, tmp_path / "run", out=tmp_path / "r.csv", miss="1%")
    with (tmp_path / "r.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [float(row["rejection_rate"]) for row in rows if row["run"] == "A"] == [
        row.rejection_rate for row in run.table()
    ]
    assert made.title.endswith("(partial)")
    warnings = " ".join(block.text for block in made.blocks if block.kind == "warning")
    assert f"covers {len(classguard.open_run(tmp_path / 'run').index)} of 40 images" in warnings
    assert "at least 299" in warnings
    assert "Certificates, run B" in [section.title for section in made.sections]


@pytest.mark.parametrize("kind", ["html", "pdf"])
def test_a_failed_export_leaves_the_old_file_and_no_other(run, tmp_path, monkeypatch, kind):
    def fill_the_disk(path, content):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    (path := tmp_path / f"r.{kind}").write_text("old")
    monkeypatch.setattr(type(path), "write_bytes", fill_the_disk)
    with pytest.raises(InputError, match="No space left"):
        classguard.report(run, out=path, overwrite=True)
    assert [(each, each.read_text()) for each in tmp_path.iterdir()] == [(path, "old")]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("see /home/ann/my scans/a.png now", "see a.png now"),
        (r"C:\Users\Ann Lee\a.png", "a.png"),
        ("~/scans/a.png", "a.png"),
        ("8/255 and/or t-shirt/top, a / b / c", "8/255 and/or t-shirt/top, a / b / c"),
        ("see file:///home/ann/a.png", "see a.png"),
        ("source:/scans/ann/a.png", "source:a.png"),
        ("(path=/scans/Doe, John/IM0001)", "(path=IM0001)"),
        ("见/home/ann/a.png", "见a.png"),
        ("~ann/a.png, $HOME/ann/b.png", "a.png, b.png"),
        (r"%USERPROFILE%\ann\a.png", "a.png"),
        (r"\\nas\ward 3\a.png and //nas/ann/b.png or smb://nas/ann/c", "a.png and b.png or c"),
        ("/my scans/ann/a.png /2024/ann/b.png", "a.png b.png"),
        ("/home/ann/Patient 4/5.png", "5.png"),
        ("/home/ann/a.png is left/right", "a.png is left/right"),
        ("/home/ann/scans, BI-RADS 4/5", "scans, BI-RADS 4/5"),
        ("/home/ann/a and/or D:/bo/b", "a and/or b"),
    ],
)
def test_only_the_folders_of_absolute_paths_are_cut(text, expected):
    assert without_folders(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "lesion 3 mm /2 views, BI-RADS 4/5",
        "3 mm /2 views, on 12/03/2024",
        "ER+/PR-/HER2+, 5%/10%/20%, (a)/(b)/(c), +/- 2",
        "10 cells /field, left/right, ~3/4/5",
        "https://example.org/home/a.html",
        "scans/home/a.png, ./data/a.png, ../data/a.png",
        "猫/犬/鳥",
    ],
)
def test_text_with_slashes_but_no_absolute_path_stays_whole(text):
    assert without_folders(text) == text


@pytest.mark.parametrize("kind", ["html", "pdf", "tex", "json", "csv"])
def test_a_report_replaces_only_an_earlier_report_unasked(run, tmp_path, kind):
    (path := tmp_path / f"r.{kind}").write_text("Made by me")
    with pytest.raises(InputError, match="`overwrite=True`"):
        classguard.report(run, out=path, figures=tmp_path / "figures")
    assert [(each, each.read_text()) for each in tmp_path.iterdir()] == [(path, "Made by me")]
    classguard.report(run, out=path, overwrite=True, gallery=0, pictures=False)
    first = path.read_bytes()
    classguard.report(run, run, out=path, gallery=0, pictures=False)
    assert path.read_bytes() != first


def test_figures_replace_only_earlier_figures_unasked(run, tmp_path):
    for _ in range(2):
        classguard.report(run, figures=tmp_path)
    Image.new("L", (2, 2)).save(mine := tmp_path / "by-eps.png")
    with pytest.raises(InputError, match=r"by-eps\.png"):
        classguard.report(run, out=tmp_path / "r.csv", figures=tmp_path)
    assert (mine.stat().st_size < 200, (tmp_path / "r.csv").exists()) == (True, False)


@pytest.mark.parametrize("part", ["metrics", "samples", "witnesses"])
def test_an_export_replaces_only_its_own_kind_unasked(run, tmp_path, part):
    run.export(**{name: tmp_path / name for name in ("metrics", "samples", "witnesses")})
    toys.save_npz(tmp_path / "data.npz")
    header = (tmp_path / "samples").read_text("utf-8").splitlines()[0]
    (tmp_path / "reviewed").write_text(f"{header},verdict\n")
    for path in sorted(tmp_path.iterdir()):
        if path.name != part:
            before = path.read_bytes()
            with pytest.raises(InputError, match="`overwrite=True`"):
                run.export(**{part: path})
            assert path.read_bytes() == before
        run.export(**{part: path}, overwrite=path.name != part)
    with pytest.raises(InputError, match="is a run"):
        run.export(**{part: run.path}, overwrite=True)


def test_exported_witnesses_name_their_attack(tmp_path):
    attack = {"attack": "adaptive", "attack_eps": 0.01, "attack_steps": 2}
    result = classguard.protect(toys.linear(), toys.labelled(toys.linear(), 8), 0, **attack)
    result.export(witnesses=tmp_path / "w.npz", images=tmp_path / "pictures")
    wanted = [
        (name, index)
        for row, name in enumerate(("none", "pgd", "adaptive"))
        for index in result.index[(result.distances(row) > 0) & (result.distances(row) < np.inf)]
    ]
    with np.load(tmp_path / "w.npz") as file:
        assert list(zip(file["attack"], file["index"], strict=True)) == wanted
    with (tmp_path / "pictures/witnesses.csv").open() as file:
        assert [(row["attack"], int(row["index"])) for row in csv.DictReader(file)] == wanted
    assert {name for name, _ in wanted} == {"none", "pgd", "adaptive"}


def test_latex_does_not_turn_typed_marks_into_quotation_marks(tmp_path):
    names = ['6" nail', "?`a", "b,,c", "d''"]
    result = classguard.protect(toys.linear(), toys.images(4), names[:3], class_names=names)
    classguard.report(result, out=tmp_path / "r.tex")
    text = (tmp_path / "r.tex").read_text("utf-8")
    assert r"6\textquotedbl{} nail, ?\textasciigrave{}a, b,{},c" in text
    assert "''" not in text


def test_a_report_is_about_the_smoothed_classifier_that_its_goal_names():
    model = toys.linear()
    result = classguard.certify(
        model, toys.labelled(model), "0.02,0.2", protect=0, samples=100, radius=0.03
    )
    loads = [result.rejected(0.03, sigma=sigma).mean() for sigma in (0.02, 0.2)]
    assert loads[0] != loads[1]
    made = classguard.report(result, eps=0.03, sigma=0.2)
    (lead,) = (block.text for block in made.blocks if block.kind == "lead")
    assert lead.startswith(f"Send {loads[1]:.1%} of images to review")
