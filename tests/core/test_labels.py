"""One-hot, multi-hot and A|B labels, and label maps."""

import json

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from classguard import InputError
from classguard.data.classes import Classes
from classguard.data.labels import labels_from_array, labels_from_names
from classguard.data.mapping import LabelMap, map_labels
from classguard.data.settings import DataSettings
from classguard.data.sources.image_lists import read_list

SKIN = ["MEL", "NV", "BCC"]
CHEST = ["Effusion", "Mass", "No Finding"]
MARKS = arrays(np.int8, st.tuples(st.integers(1, 12), st.just(10)), elements=st.integers(0, 1))
TEN = "ant bee cat dog eel fox gnu hen ibis jay".split()  # noqa: SIM905


def mapped(labels, model, multi_label=False, **settings):
    """`model` is its class names, or the number of its outputs if it has none."""
    classes, count = (
        (None, model) if isinstance(model, int) else (Classes(tuple(model)), len(model))
    )
    return map_labels(
        labels, classes, count, DataSettings.parse({"data": "-", **settings}), multi_label
    )


def outputs(labels, model, protected=(), **settings):
    mapping = mapped(labels, model, **settings).preferring(protected)
    return [mapping.output(label) for label in labels.values]


def members(labels, model, **settings):
    mapping = mapped(labels, model, **settings)
    return [None if label < 0 else mapping.members[label] for label in labels.values]


@pytest.fixture
def listed(tmp_path):
    for name in "abcd":
        (tmp_path / f"{name}.png").touch()

    def read(*lines, columns=None):
        (tmp_path / "list.csv").write_text("\n".join(lines), "utf-8")
        return read_list(tmp_path / "list.csv", DataSettings(data="-", columns=columns))

    return read


@pytest.mark.parametrize("model", [SKIN, 3])
@pytest.mark.parametrize(
    "text",
    [
        "image,MEL,NV,BCC a,0.0,1.0,0.0 b,1.0,0.0,0.0 c,0.0,0.0,1.0",
        "image,MEL,NV,BCC,UNK a,0,1,0,0 b,1,0,0,0 c,0,0,1,0",
        "filename;MEL;NV;BCC a.png;0,0;1,0;0,0 b.png;1,0;0,0;0,0 c.png;0,0;0,0;1,0",
        "MEL,NV,BCC,image FALSE,TRUE,FALSE,a True,False,False,b no,No,yes,c",
        "image,MEL,NV,BCC a,0e+00,1.000e+00,0 b,10e-1,0,0 c,-0,0,+1",
        "image,MEL,NV,BCC a,0,\uff11,0 b,1,0,0 c,0,0,1 Total,1,1,1",
        "image,MEL,NV,BCC a,,x, b,X,, c,,,x",
        "image,MEL,NV,BCC a,-1,1,-1 b,1,-1,-1 c,-1,-1,1",
        "image,dx_MEL,dx_NV,dx_BCC a,0,1,0 b,1,0,0 c,0,0,1",
        ",image,age,sex,MEL,NV,BCC,fold,train 0,a,1,1,0,1,0,0,1 1,b,,0,1,0,0,1,1 1,c,0,1,0,0,1,1,0",
        "image,MEL,NV,BCC a,0,1,0 b,1,0,0 a,0.0,1.0,0.0 c,0,0,1",
        "a.png,0,1,0 b.png,1,0,0 c.png,0,0,1",
        'image,label a,"[0,1,0]" b,"[1,0,0]" c,"[0,0,1]"',
    ],
)
def test_one_column_for_each_class(listed, text, model):
    labels = listed(*text.split()).labels
    assert outputs(labels, model) == [1, 0, 2]
    assert not labels.multi_hot


def test_columns_go_by_name_where_the_model_has_names_and_the_note_lists_them(listed):
    images = listed("image,sex,BCC,MEL,NV,patient", "a,1,1,0,0,0", "b,0,0,1,0,1")
    assert outputs(images.labels, SKIN) == [2, 0]
    assert images.groups.tolist() == ["0", "1"]
    assert "classes 'BCC', 'MEL', 'NV' (but not 'sex')" in images.notes[0]


def test_a_lone_column_of_marks_is_not_taken_for_the_label(listed):
    images = listed("image,smoker", "a,1", "b,0")
    assert images.labels.values.tolist() == [-1, -1]
    assert "'smoker' in `columns`" in images.notes[0]


def test_a_list_can_be_read_without_its_labels(listed):
    images = listed("image,MEL,NV,patient", "a,1,0,p", "b,0,1,q", columns="unlabelled")
    assert (images.labels.classes, images.labels.values.tolist()) == (None, [-1, -1])
    assert images.groups.tolist() == ["p", "q"]


def test_a_class_may_have_the_name_of_a_split(listed):
    among = listed("image,sofa,train,tv", "a,0,1,0", "b,1,0,0").labels
    assert outputs(among, ["train", "sofa", "tv"]) == [0, 1]
    with pytest.raises(InputError, match="'train' may or may not"):
        mapped(listed("image,sofa,tv,train", "a,0,0,1").labels, ["train", "sofa", "tv"])


def test_a_class_is_not_dropped_for_holding_scores(listed):
    with pytest.raises(InputError, match="'MEL' may or may not"):
        mapped(listed("image,MEL,NV,BCC", "a,0.9,0,0", "b,0.2,0,1").labels, SKIN)


def test_a_gap_among_zeros_is_not_a_negative(listed):
    labels = listed("image,MEL,NV,BCC", "a,n/a,0,1", "b,0,0,0", "c,1,0,0").labels
    assert outputs(labels, SKIN, [0], multi_label=True) == [-1, 3, 0]


def test_chexperts_blanks_are_absent_and_its_uncertain_findings_present(listed):
    labels = listed(
        "Path,Sex,Age,Frontal/Lateral,AP/PA,No Finding,Edema,Fracture,Pleural Effusion",
        "a.png,Female,68,Frontal,AP,1.0,,,0.0",
        "b.png,Male,87,Lateral,,,-1.0,,",
        "c.png,Male,41,Frontal,PA,,1.0,,1.0",
        "d.png,Male,20,Frontal,PA,,,,",
    ).labels
    assert members(labels, 4) == [(0,), (1,), (1, 3), None]
    assert outputs(labels, 3, [0], multi_label=True) == [3, 0, 0, -1]
    assert "uncertain finding (-1) counts as present, in 1 " in mapped(labels, 4).how


@pytest.mark.parametrize(
    ("model", "settings", "expected"),
    [
        (SKIN, {}, [0, -1, -1]),
        (3, {}, [0, -1, -1]),
        (["mel", "benign"], {}, [0, 1, 1]),
        (["benign", "mel"], {}, [1, 0, 0]),
        (2, {}, [1, 0, 0]),
        (SKIN, {"multi_label": True}, [0, 3, 3]),
        (["x", "y", "melanoma"], {"label_map": {"MEL": "melanoma"}}, [2, -1, -1]),
        (["x", "y", "melanoma"], {"label_map": {"1": "melanoma", "0": "y"}}, [2, 1, 1]),
    ],
)
def test_a_one_in_a_classs_own_column_means_that_class(listed, model, settings, expected):
    labels = listed(
        "image,MEL,NV,BCC", "a,1.0,0,0", "b,0.0,1,0", "c,0.0,0,1", columns="image,MEL"
    ).labels
    assert (labels.classes, labels.values.tolist()) == (
        ("0", "1"),
        [1, 0, 0],
    )  # as stored runs have it
    assert outputs(labels, model, expected[:1], **settings) == expected


def test_an_own_column_is_placed_by_its_neighbours_or_refused(listed):
    pair = listed("image,MEL,NV", "a,1,0", "b,0,1", columns="image,MEL").labels
    assert outputs(pair, 2) == [0, 1]
    three = listed("image,MEL,NV,BCC", "a,1,0,0", "b,0,1,0", columns="image,MEL").labels
    with pytest.raises(InputError, match="'MEL' marks one class"):
        mapped(three, ["x", "y", "melanoma"])
    assert outputs(listed("image,truth", "a,1", "b,0", columns="image,truth").labels, 3) == [1, 0]


@pytest.mark.parametrize(
    "columns", ["image,MEL+NV+BCC", "image, mel | nv | bcc", "image,MEL..BCC,site"]
)
def test_several_label_columns_can_be_named(listed, columns):
    images = listed("image,ruler,MEL,NV,BCC,site", "a,1,0,1,1,x", "b,1,1,0,0,y", columns=columns)
    assert members(images.labels, 3) == [(1, 2), (0,)]


def test_several_label_columns_may_hold_names(listed):
    images = listed("image,first,second", "a,NV,MEL", "b,,BCC", "c,,", columns="image,first+second")
    assert members(images.labels, SKIN) == [(0, 1), (2,), None]


@pytest.mark.parametrize(
    ("text", "columns", "says"),
    [
        ("image,MEL,NV a,1,0 b,0,1 c,O,1", None, "'MEL' has 'O' for c"),
        ("image,MEL,NV a,1,0 b,0,1 c,0.5,0.5", None, "'MEL' has '0.5' for c"),
        ("image,MEL,mel a,1,0", None, "headed mel"),
        ("image,MEL,NV a,1,0 a,0,1", None, "two different labels"),
        ("image,MEL,NV a,1,0 b,1,0,0,0", None, "row of b"),
        ("image,MEL,NV a,1,0 b,0,1", "image,MEL,NV", "'NV' looks like a class"),
        ("image,MEL,NV,BCC a,1,0,0", "image,MEL,NV,BCC", r"PATH,A\+B\+C"),
        ("image,MEL,NV a,1,0", "image,MEL+NVV", "no column 'nvv'"),
    ],
)
def test_an_ambiguous_table_is_refused_with_the_cause(listed, text, columns, says):
    with pytest.raises(InputError, match=says):
        listed(*text.split(), columns=columns)


def test_nihs_list(listed):
    images = listed(
        "Image Index,Finding Labels,Follow-up #,Patient ID",
        *("a.png,Mass|Effusion,0,7", "b.png,No Finding,1,7", "c.png,Hernia|Mass,0,8", "d.png,,0,9"),
    )
    assert images.groups.tolist() == ["7", "7", "8", "9"]
    assert images.labels.multi_hot
    assert outputs(images.labels, CHEST, [0]) == [0, 2, 1, -1]
    assert outputs(images.labels, CHEST, [1]) == [1, 2, 1, -1]
    assert outputs(images.labels, ["normal", "mass"], [1]) == [1, 0, 1, -1]
    assert outputs(images.labels, 3, [1], multi_label=True) == [
        3,
        3,
        1,
        -1,
    ]  # in the alphabet's order


def test_bars_between_findings_are_not_the_lists_separator(listed):
    assert members(listed("a.png,MEL|NV|BCC", "b.png,NV|BCC|MEL").labels, SKIN) == [(0, 1, 2)] * 2


@pytest.mark.parametrize(
    "both",
    ["BCC|MEL", "bcc | Mel|", "MEL;BCC", "MEL, BCC", "MEL BCC", "['MEL', 'BCC']", "[MEL, BCC]"],
)
def test_separators_within_a_label(both):
    assert members(labels_from_names([both, "NV"]), SKIN) == [(0, 2), (1,)]


@pytest.mark.parametrize("both", ["10 2", "2|10", "2.0|10.0", "[2, 10]", "2;10"])
def test_lists_of_output_numbers(both):
    assert members(labels_from_names([both, "1"]), 11) == [(2, 10), (1,)]


@pytest.mark.parametrize(
    "names",
    [["tiger", "shark", "tiger shark"], ["a", "b", "a|b"], ["tench, fish", "cod, fish", "eel"]],
)
def test_a_class_of_the_model_is_never_split(names):
    assert members(labels_from_names(names), names) == [(0,), (1,), (2,)]
    assert members(labels_from_names(sorted(names)), 3) == [(0,), (1,), (2,)]


def test_names_with_spaces_and_commas_are_single_findings():
    assert not labels_from_names(
        ["hot dog", "dog", "carcinoma, ductal", "carcinoma, lobular"]
    ).multi_hot


def test_combinations_keep_the_labels_that_stored_runs_have():
    labels = labels_from_names(["b|a", "a", "A|B", "", "a|b"])
    assert (labels.classes, labels.values.tolist()) == (("A|B", "a", "b|a"), [2, 1, 0, -1, 0])


def test_combinations_of_given_classes_keep_their_order():
    assert members(labels_from_names(["BCC|MEL", "NV"], SKIN), 3) == [(0, 2), (1,)]
    with pytest.raises(InputError, match="labels SCC are not in"):
        labels_from_names(["SCC|MEL"], SKIN)


@given(MARKS, st.sets(st.integers(0, 9)), st.booleans(), st.sampled_from(["rows", "named", "bars"]))
@example(np.zeros((1, 10), int), {0}, True, "bars")
def test_an_image_is_a_positive_if_and_only_if_it_has_a_protected_finding(
    marks, protected, multi_label, form
):
    if form == "bars":
        cells = ["|".join(np.compress(row, TEN)[::-1]) or "No Finding" for row in marks]
        labels = labels_from_names(cells)
    else:
        labels = labels_from_array(marks, len(marks), TEN if form == "named" else None)
    found = outputs(labels, TEN, protected, multi_label=multi_label)
    for row, output in zip(marks, found, strict=True):
        present = np.flatnonzero(row).tolist()
        if protected.intersection(present):
            assert output in protected.intersection(present)
        else:
            assert output == (10 if multi_label else [*present, -1][0])
    assert members(labels, TEN) == [tuple(np.flatnonzero(row)) for row in marks]


@given(MARKS, st.sets(st.integers(0, 9), min_size=2), st.booleans())
def test_a_subset_keeps_an_image_with_any_of_its_classes(marks, subset, multi_label):
    labels = labels_from_array(marks, len(marks), None)
    mapping = mapped(labels, 10, multi_label, subset=sorted(subset))
    for each in (mapping, mapping.preferring([max(subset)])):
        for row, label in zip(marks, labels.values, strict=True):
            kept = each.output(label) in (*each.subset, -1)
            assert kept == (row[sorted(subset)].any() or not row.any())


def test_rows_of_zeros_and_of_blanks():
    labels = labels_from_array(
        np.array([[0, 0], [1, 1], [np.nan, np.nan], [-1, -1], [0, 1]]), 5, None
    )
    assert outputs(labels, 2) == [-1, 0, -1, -1, 1]
    assert outputs(labels, ["Normal", "x", "y"]) == [0, 1, -1, -1, 2]
    assert outputs(labels, 2, [1], multi_label=True) == [2, 1, -1, -1, 1]
    with pytest.raises(InputError, match="2 unnamed columns but the model has 3"):
        mapped(labels, SKIN)


def test_a_multi_label_model_gets_a_class_for_everything_else():
    labels = labels_from_names(["other", "Mass", "Hernia", "unknown", "none"])
    mapping = mapped(labels, ["Mass", "Other"], multi_label=True)
    assert [mapping.classes.find(name) for name in mapping.classes.names] == [0, 1, 2]
    assert outputs(labels, ["Mass", "Other"], [1], multi_label=True) == [1, 2, 2, -1, 2]
    assert mapped(labels, ["Mass", "x"], multi_label=True).classes.names[2] == "other"


@pytest.mark.parametrize(
    ("written", "name"),
    [
        ("PleuralThickening", "Pleural_Thickening"),
        ("oedema", "Edema"),
        ("Nodules", "nodule"),
        ("masses", "Mass"),
    ],
)
def test_another_spelling_of_a_protected_finding_is_matched(written, name):
    labels = labels_from_names([f"Hernia|{written}", "Hernia"])
    assert outputs(labels, ["Hernia", name], [1], multi_label=True) == [1, 2]


@pytest.mark.parametrize("multi_label", [False, True])
@pytest.mark.parametrize("written", ["Efusion", "Eff", "Pleural Effusion", "Effusion/Hernia"])
def test_a_near_spelling_of_a_protected_finding_is_asked_about(written, multi_label):
    labels, model = labels_from_names([f"Mass|{written}"]), CHEST[:2]
    with pytest.raises(InputError, match=f"'{written}' may be the protected class 'Effusion'"):
        outputs(labels, model, [0], multi_label=multi_label)
    assert outputs(labels, model, [1], multi_label=multi_label) == [1]
    for target, expected in (("Effusion", 0), ("", 2 if multi_label else 1)):
        settings = {"multi_label": multi_label, "label_map": {written: target}}
        assert outputs(labels, model, [0], **settings) == [expected]


def test_a_stored_map_has_one_member_for_each_label():
    stored = LabelMap(Classes(tuple(SKIN)), (2, -1, 0), subset=(0, 1))
    assert stored.members == ((2,), (), (0,))
    assert stored.preferring([0]).outputs == (2, -1, 0)


@pytest.mark.parametrize("name", ["map.json", "map.txt"])
def test_a_label_map_in_json_reaches_into_combinations(tmp_path, name):
    pairs = {"erguss": "Effusion", "Tumor": 1, "Rest": None, "Beides": ["Mass", 0], "Tumor|Rest": 2}
    (tmp_path / name).write_text(json.dumps(pairs, indent=1), "utf-8-sig")
    labels = labels_from_names(["Erguss|Tumor", "Rest", "Rest|Erguss", "Beides", "Tumor|Rest"])
    assert members(labels, CHEST, label_map=tmp_path / name) == [(0, 1), (), (0,), (0, 1), (2,)]


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ('{"a": "MEL",', "cannot be read as JSON"),
        ('["MEL"]', "maps no labels"),
        ('{"a": {"b": 1}}', "gives 'a' no class"),
        ('{"a": true}', "gives 'a' no class"),
        ('{"a": "MEL", "a": "NV"}', "'a' two classes"),
        ('{"MEL": "a"}', "names no label of the data"),
    ],
)
def test_a_wrong_label_map_is_refused_with_the_cause(tmp_path, text, says):
    (tmp_path / "map.json").write_text(text)
    with pytest.raises(InputError, match=says):
        mapped(labels_from_names(["a"]), SKIN, label_map=tmp_path / "map.json")
