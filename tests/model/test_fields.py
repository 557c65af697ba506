import copy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gitsync.model.fields import (
    ABSENT,
    EVERY,
    Item,
    expand,
    format_path,
    get_field,
    item_steps,
    parse_path,
    position_of,
    with_field,
)

WEB = Item((("name", "web"),))
POD = {"spec": {"containers": [{"name": "log"}, {"name": "web", "ports": [{"port": 80}]}]}}

names = st.text("abc-1", min_size=1, max_size=3)
steps = st.text() | st.integers(0, 99) | st.just(EVERY) | names.map(lambda name: Item((("name", name),)))
values = st.recursive(
    st.none() | st.integers() | names,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names | st.just("name"), inner, max_size=3),
    max_leaves=10,
)


@pytest.mark.parametrize(
    ("text", "path"),
    [
        ("spec.containers[name=web].image", ("spec", "containers", WEB, "image")),
        ('.metadata.labels["a.b/c"]', ("metadata", "labels", "a.b/c")),
        ("metadata.labels['a.b/c']", ("metadata", "labels", "a.b/c")),
        ("rules[*].hosts[0].*", ("rules", EVERY, "hosts", 0, EVERY)),
        ("/metadata/a~1b~0/0/*", ("metadata", "a/b~", 0, EVERY)),
    ],
)
def test_a_path_is_read_in_each_spelling(text, path):
    assert parse_path(text) == path


@pytest.mark.parametrize("text", ["", ".", "a..b", "a.", "a[", "a[]", "a]", 'a["b]'])
def test_a_malformed_path_is_refused(text):
    with pytest.raises(ValueError):
        parse_path(text)


@given(st.lists(steps, min_size=1, max_size=5).map(tuple))
def test_a_path_that_we_print_reads_back(path):
    assert parse_path(format_path(path)) == path


def test_a_port_matches_without_its_default_protocol():
    port = parse_path("spec.containers[name=web].ports[port=80,protocol=TCP]")
    assert position_of(POD, port) == ("spec", "containers", 1, "ports", 0)
    assert get_field(POD, parse_path("spec.containers[1].ports[port=80,protocol=UDP]")) is ABSENT


def test_items_go_by_name_only_where_names_tell_them_apart():
    assert item_steps(POD["spec"]["containers"]) == [Item((("name", "log"),)), WEB]
    assert item_steps([{"name": "a"}, {"name": "a"}]) == [0, 1]


def test_setting_a_field_makes_its_parents_and_removing_one_does_not():
    path = ("containers", WEB, "image")
    assert with_field({}, path, "web:2") == {"containers": [{"name": "web", "image": "web:2"}]}
    assert with_field({}, path, ABSENT) == {}


@given(values, st.integers(1, 3))
def test_every_field_found_can_be_replaced_without_changing_the_original(value, depth):
    original = copy.deepcopy(value)
    for path in expand(value, (EVERY,) * depth):
        position = position_of(value, path)
        assert get_field(with_field(value, path, "new"), position) == "new"
        assert with_field(value, path, get_field(value, path)) == value
        assert len(get_field(with_field(value, path, ABSENT), position[:-1])) + 1 == len(
            get_field(value, path[:-1])
        )
    assert value == original
