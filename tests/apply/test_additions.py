"""Telling a controller's additions to an atomic field from Git's own members, with no cluster."""

import pytest

from gitsync.engine.plan.additions import DIGEST_LENGTH, MAX_DIGESTS, Memory, remember, with_additions


def stored(manager, **fields):
    entry = {"manager": manager, "operation": "Apply", "fieldsV1": {f"f:{name}": {} for name in fields}}
    return {"metadata": {"managedFields": [entry]}, **fields}


def after(old, live, new, manager="operator"):
    """What is applied when Git goes from `old` to `new`, and `manager` has made the field `live`."""
    memory = Memory.read(remember({"it": old}, {"it": old}, stored("gitsync", it=old), str), str)
    body, _ = with_additions({"it": new}, stored(manager, it=live), memory, {}, "operator".__eq__)
    return body["it"]


@pytest.mark.parametrize(
    ("old", "live", "new", "expected"),
    [
        ("-a 1", "-a 1 -b 2", "-a 3", "-a 3 -b 2"),
        ("-a 1", "-b 2 -a 1", "-c -a 1", "-b 2 -c -a 1"),
        ("--set y", "--set y --set x", "--set z", "--set z --set x"),
        ("a b", "a x b", "b", "x b"),
        ("a", "a x", "x", "x"),
        ("-a 1", "-a 5", "-a 1", "-a 1"),
        ("-a 1", "-a 5", "-a 2", "-a 2"),
        ("a b", "a", "a b", "a b"),
    ],
)
def test_arguments(old, live, new, expected):
    assert after(old.split(), live.split(), new.split()) == expected.split()


def test_an_addition_inside_an_item_stays_until_git_changes_that_item():
    old, live = [{"paths": ["/"]}], [{"paths": ["/challenge", "/"]}]
    assert after(old, live, [*old, {"paths": ["/b"]}]) == [*live, {"paths": ["/b"]}]
    assert after(old, live, [{"paths": ["/a"]}]) == [{"paths": ["/a"]}]


def test_a_new_item_does_not_swallow_an_addition_that_contains_it():
    assert after([{"a": 1}], [{"a": 1}, {"b": 1}], [{}]) == [{}, {"b": 1}]


def test_a_map_keeps_new_keys_but_not_new_values():
    assert after({"a": 1, "b": 1}, {"a": 2, "b": 1, "x": 1}, {"a": 1}) == {"a": 1, "x": 1}


def test_what_is_added_by_hand_goes():
    assert after(["a"], ["a", "x"], ["a"], "kubectl-edit") == ["a"]


def test_a_huge_list_is_not_remembered_and_does_not_crowd_out_the_rest():
    fields = {"huge": list(range(5000)), "it": ["a"]}
    digests = remember(fields, fields, stored("gitsync", **fields), str)
    assert len(digests) <= MAX_DIGESTS * DIGEST_LENGTH
    assert ("f:it",) in Memory.read(digests, str) and ("f:huge",) not in Memory.read(digests, str)
