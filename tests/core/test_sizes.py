import pytest
from hypothesis import given
from hypothesis import strategies as st

from classguard import InputError, RunSettings
from classguard.sizes import format_size, parse_numbers


def settings(**values):
    return RunSettings.parse({"model": "m", "data": "d", "protect": 0, **values})


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("8/255", [8 / 255]),
        ("0.031", [0.031]),
        ("0,031", [0.031]),
        ("2/255,4/255", [2 / 255, 4 / 255]),
        (" 2 / 255 , 4/255, ", [2 / 255, 4 / 255]),
        ("0,01,0,02", [0.01, 0.02]),
        ("0,01, 0,02", [0.01, 0.02]),
        ("1,5; 2,5", [1.5, 2.5]),
        ("0.10,0.20", [0.1, 0.2]),
        ("0,2/255", [0, 2 / 255]),
        ("0,0,0", [0, 0, 0]),
        ("10,20", [10, 20]),
        ("1.0,2", [1, 2]),
        ("[0.5, 1e-2]", [0.5, 0.01]),
        ([0.5, "1/4"], [0.5, 0.25]),
    ],
)
def test_sizes_are_read_as_people_type_them(typed, meant):
    assert list(parse_numbers(typed)) == meant


@pytest.mark.parametrize(
    ("values", "says"),
    [
        ({"eps": "8"}, "did you mean 8/255"),
        ({"attack_eps": "4"}, "did you mean 4/255"),
        ({"eps": "0"}, "too small"),
        ({"eps": "-0.1"}, "too small"),
        ({"eps": "nan"}, "not a number"),
        ({"eps": "1/0"}, "not a number"),
        ({"eps": ""}, "empty"),
        ({"norm": "l1"}, "--norm"),
        ({"mean": "0.5"}, "both or neither"),
        ({"attack": "none", "attack_eps": "0.1"}, "drop one"),
        ({"attack_goal": "hide"}, "--attack pgd"),
        ({"epsilon": 0.1}, "no setting 'epsilon'"),
    ],
)
def test_senseless_settings_are_refused_by_name(values, says):
    with pytest.raises(InputError, match=says):
        settings(**values)


@given(st.integers(1, 5000))
def test_a_fraction_of_255_survives_being_shown_and_typed_again(level):
    assert parse_numbers(format_size(level / 255)) == pytest.approx([level / 255], rel=1e-12)


def test_attack_sizes_alone_add_pgd_rows_beside_the_clean_one():
    rows = settings(attack_eps="8/255,4/255", norm="LInf").attacks
    assert [(row.name, row.eps, row.steps) for row in rows] == [
        ("none", 0, 0),
        ("pgd", 4 / 255, 50),
        ("pgd", 8 / 255, 50),
    ]
