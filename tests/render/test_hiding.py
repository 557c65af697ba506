"""Decrypted values stay out of sight, whatever a chart or a kustomization makes of them."""

import pytest

from tests.render.helpers import chart, config_map
from tests.render.test_sops import Key
from tests.support.cli import gitsync

VALUES = {
    "star": "*canaryStar",
    "amp": "canary&Pass1",
    "quoted": "!canary'Pass3",
    "words": "'colour'red'",
    "lines": "cnry1\ncnry2\n",
    "pin": 48213,
    "symbols": "!#'%()*+'~^=?@",
    "few": "!@#$%",
}


@pytest.fixture(scope="module")
def key(tmp_path_factory):
    return Key(tmp_path_factory.mktemp("key") / "age.txt")


def shown(project, key, files, **settings):
    app = {"name": "shop", "repo": str(project.path), "path": "web", "decryption": key.settings} | settings
    project.write(files | {"gitsync.yaml": {"apps": [app]}})
    result = gitsync("render", "-c", project.path / "gitsync.yaml", "-o", "json")
    assert result.code == 0, result.err
    return [body["data"] for body in result.json["items"]]


def test_render_hides_each_field_that_a_chart_makes_from_a_decrypted_value(project, key):
    forms = [
        *("toJson .amp", "toYaml .quoted", "toYaml .words", "toYaml .lines | nindent 4", ".pin"),
        *('printf "user:%s" .amp | b64enc', "upper .star", "trunc 5 .amp", "b32enc .amp", "sha1sum .amp"),
        *("""replace "'" "''" .symbols""", "trunc 8 .symbols", ".few"),
    ]
    lines = [f"f{n}: {{{{ {form} | quote }}}}" for n, form in enumerate(forms)]
    data = "\n  ".join(["{{- with .Values }}", *lines, "open: {{ .colour }}-{{ $.Release.Name }}{{ end }}"])
    files = chart("web", data) | {"web/s.yaml": key.encrypt(VALUES)}
    hidden = {f"f{n}": "***" for n in range(len(forms))}
    assert shown(project, key, files, helm={"valuesFiles": ["s.yaml"]}) == [hidden | {"open": "red-shop"}]


def test_render_hides_short_and_indented_values_of_other_files(project, key):
    generator = {"name": "made", "files": ["s.yaml"], "literals": ["open=yes"]}
    files = {
        "web/a/kustomization.yaml": {"configMapGenerator": [generator]},
        "web/a/s.yaml": key.encrypt({"lines": VALUES["lines"]}),
        "web/b.yaml": key.encrypt(config_map(pin="4821", open="yes"), only="^pin$"),
    }
    assert shown(project, key, files) == [{"open": "yes", "s.yaml": "***"}, {"pin": "***", "open": "yes"}]


@pytest.mark.parametrize(
    ("data", "schema", "said"),
    [
        (
            "p: {{ .Values.star }}",
            "{}",
            "map.yaml: error converting YAML to JSON: yaml: unknown anchor '***'",
        ),
        ("p: a", '{"properties": {"pin": {"maximum": 5}}}', "at '/pin': maximum: got ***, want 5"),
        ('{{ printf "user:%s" .Values.amp | b64enc | fail }}', "{}", "web/templates/map.yaml:6:45): ***=. "),
        ("{{ toJson .Values.amp | fail }}", "{}", '): "***\\***"'),
        ("{{ .Values.amp | trunc 5 | upper | fail }}", "{}", "): ***. "),
        ("{{ printf `got %s here` (toYaml .Values.symbols) | fail }}", "{}", "): got *** here"),
        ("{{ .Values.a.b.c }}", "{}", "at <.Values.a.b.c>: nil pointer evaluating interface {}.b"),
    ],
)
async def test_an_error_shows_no_piece_of_a_decrypted_value(project, key, each_helm, data, schema, said):
    files = chart("web", data) | {"web/s.yaml": key.encrypt(VALUES), "web/values.schema.json": schema}
    app = {"path": "web", "helm": {"valuesFiles": ["s.yaml"]}, "decryption": key.settings}
    assert said in await project.error(files, **app)
