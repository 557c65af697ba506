import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from gitsync.images.history import steps_in
from gitsync.images.markers import Part, edited, in_file
from gitsync.model.errors import ManifestError
from gitsync.model.yamltext import load_documents

OURS = "# gitsync.dev/image: web:tag"


def with_tag(text, tag):
    data = text if isinstance(text, bytes) else text.encode()
    markers, problems = in_file(data, "a.yaml")
    assert (len(markers), problems) == (1, [])
    return edited(data, {markers[0]: tag})


@pytest.mark.parametrize(
    "text",
    [
        f"tag: OLD {OURS}",
        f'tag:   "OLD"\t{OURS}\r\n\r\n\r\nnext:    [1,2]  # stays\r\n',
        f"\ufefftag: 'OLD' {OURS} and why\n",
        f"tags:\n- - &first !!str OLD {OURS}\n- *first\n",
        f"tag:\n  OLD {OURS}\n",
        f'{{\n  "tag": "OLD", {OURS}\n  "other": 1\n}}\n',
        f"größe: OLD # renovate: off {OURS}\n",
        f"a:b#c: OLD {OURS}\n",
        'newTag: OLD #{"$imagepolicy":"flux-system:web:tag"}\n',
        f"patches:\n- patch: |-\n    - op: replace\n      value: OLD {OURS}\n\n\n  target: {{}}\n",
        f"{{{{- if .Values.on }}}}\ntag: OLD {OURS}\n{{{{- end }}}}\n",
    ],
)
def test_only_the_marked_value_changes(text):
    assert with_tag(text.replace("OLD", "1.0.0"), "1.22.3") == text.replace("OLD", "1.22.3").encode()


def test_bytes_that_are_not_utf_8_stay():
    assert with_tag(b"# \xe9\xff\ntag: a " + OURS.encode(), "b") == b"# \xe9\xff\ntag: b " + OURS.encode()


@pytest.mark.parametrize(
    "tag", ["1.10", "012345", "12e3456", "7", "0x1f", "1_000", "2026-01-31", "on", "null"]
)
def test_a_tag_that_would_not_stay_text_is_quoted(tag):
    assert with_tag(f"tag: old {OURS}", tag).decode() == f'tag: "{tag}" {OURS}'
    assert with_tag(f"tag: '' {OURS}", tag).decode() == f"tag: '{tag}' {OURS}"


@given(st.from_regex(r"[0-9abexoyn_][0-9abexon_.-]{0,7}", fullmatch=True))
def test_any_tag_is_read_back_as_that_text(tag):
    data = with_tag(f"tag: old {OURS}", tag)
    assert load_documents(data, "")[0].value == yaml.safe_load(data) == {"tag": tag}


@pytest.mark.parametrize(
    "text",
    [f"# tag: 1.0.0 {OURS}", f'note: "write {OURS} there"', f"note: 'a {OURS}'", "gitsync.dev/image: web"],
)
def test_what_only_looks_like_a_marker_is_passed_over(text):
    assert in_file(text.encode(), "a.yaml") == ([], [])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (OURS, "which value"),
        (f"tag: {OURS}", "which value"),
        (f"tag: | {OURS}", "which value"),
        (f"tag: *other {OURS}", "which value"),
        (f"tag: ${{TAG}} {OURS}", "which value"),
        (f"image: {{name: web, tag: 1.0.0}} {OURS}", "which value"),
        (f"- --image=web:1.0.0 {OURS}", "which value"),
        ("tag: 1.0.0 # gitsync.dev/image: web:tga", "malformed"),
        ('tag: 1.0.0 # {"$imagepolicy": "web"}', "malformed"),
        (f"tag: {'a' * 5000} {OURS}", "4096 characters"),
    ],
)
def test_a_marker_that_cannot_work_is_named_with_its_line(line, cause):
    markers, [problem] = in_file(f"a: b\n{line}\n".encode(), "a.yaml")
    assert (markers, problem.where, cause in problem.cause) == ([], "a.yaml:2", True)


def test_a_file_under_the_mac_of_sops_is_not_edited():
    text = f"tag: 1.0.0 {OURS}\nsops:\n  mac: ENC[AES256_GCM,data:x]\n"
    markers, [problem] = in_file(text.encode(), "a.yaml")
    assert (markers, "SOPS" in problem.cause) == ([], True)
    assert b"1.1.0" in with_tag(text + "  mac_only_encrypted: true\n", "1.1.0")


def test_an_edit_that_would_end_a_quoted_text_is_refused():
    with pytest.raises(ManifestError, match="would break"):
        with_tag(f'patch: "\n  tag: old {OURS}\n  "\n', "1.10")


def test_a_line_that_moves_is_no_step_and_one_that_changes_on_its_way_is():
    def commit(name, *files):
        diffs = (
            "\ndiff --git a b\n" + "".join(f"{it[0]}tag: {it[1:]} {OURS}\n" for it in each) for each in files
        )
        return f"\0{name}\n{''.join(diffs)}"

    log = commit("a", ["-1", "-2", "+2", "+1"]) + commit("b", ["-1"], ["+1"]) + commit("c", ["-2"], ["+1"])
    assert list(steps_in(log.encode())) == [("web", Part.TAG, "2", "1", "commit c")]
