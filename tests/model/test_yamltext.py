"""tests/render/test_scalars.py compares the same code with kubectl."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gitsync.model import yamltext
from gitsync.model.errors import ManifestError
from gitsync.model.fields import parse_path
from gitsync.model.yamltext import MAX_DEPTH, dump_yaml, load_documents

texts = st.text() | st.text("0189+-._:exobyn~<=# \n", max_size=6)
scalars = st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats(-1e30, 1e30) | texts
values = st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(texts, inner), max_leaves=10)
mappings = st.dictionaries(texts, values, max_size=3)
PIECES = [
    "a",
    "1",
    ": ",
    "- ",
    "? ",
    "\n",
    "  ",
    "\t",
    "---\n",
    "&x ",
    "*x ",
    "<<: ",
    "!!int ",
    "!!binary ",
    "! ",
]
PIECES += [*"{}[],\"'|>#\\%\0\ufeff", ".inf", "null"]


def read(text):
    return load_documents(text.encode(), "a.yaml")


@given(mappings)
def test_what_we_write_reads_back(value):
    assert [document.value for document in read(dump_yaml(value))] == [value]


@given(mappings, st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_any_json_reads_back(value, encoding):
    [document] = load_documents(json.dumps(value, indent="\t").encode(encoding), "a.json")
    assert document.value == value


@given(st.lists(st.sampled_from(PIECES)).map("".join).map(str.encode) | st.binary())
def test_any_input_gives_json_values_or_a_message_with_a_line(data):
    try:
        documents = load_documents(data, "a.yaml")
    except ManifestError as error:
        assert error.problems[0].where.removeprefix("a.yaml:").isdigit()
    else:
        for document in documents:
            assert json.loads(json.dumps(document.value, allow_nan=False)) == document.value
            assert document.line_of(("a", 0)) >= 1


def test_a_repeated_key_is_warned_of_but_overriding_a_merge_is_not():
    [document] = read("a: &a {x: 1}\nb: {<<: *a, x: 2}\na: 3\n")
    assert document.value == {"a": 3, "b": {"x": 2}}
    assert document.warnings == ("a.yaml:3: the key 'a' is repeated; the last one wins",)


def test_a_field_has_its_line_through_lists_and_aliases():
    [document] = read(
        "---\n# empty\n---\nbase: &base\n  image: a\nitems:\n- name: x\n- name: web\n  <<: *base\n"
    )
    paths = ["base", "items[name=web]", "items[1].image", "items[0].absent", "absent"]
    assert [document.line_of(parse_path(path)) for path in paths] == [4, 8, 5, 7, 4]


@pytest.mark.parametrize("start", ["", "# YAML\n"])
def test_nesting_is_allowed_up_to_the_limit(start):
    assert read(start + "[" * MAX_DEPTH + "]" * MAX_DEPTH)
    with pytest.raises(ManifestError, match="nests more than 128 levels"):
        read(start + "[" * (MAX_DEPTH + 1) + "]" * (MAX_DEPTH + 1))


def test_aliases_cannot_nest_past_the_limit():
    with pytest.raises(ManifestError, match="nests more than 128 levels"):
        read("a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(MAX_DEPTH)))


def test_a_text_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(yamltext, "MAX_BYTES", 2**20)
    with pytest.raises(ManifestError, match="larger than 1 MiB"):
        read("#" * (2**20 + 1))
