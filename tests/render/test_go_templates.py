import pytest

from gitsync.render.go_templates import Rewrite, rewritten

REWRITES = {"f": Rewrite("<", ">"), "now": Rewrite("(NOW)", "")}


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("a {{ f 1 }} b {{f 2}}", "a {{ < 1 >}} b {{< 2>}}"),
        ("{{- f 1 -}}", "{{- < 1> -}}"),
        ("{{ 1 | f | quote }}", "{{ 1 | < >| quote }}"),
        ('{{ g (f (f 1) ")|") (h | i) }}', '{{ g (< (< 1>) ")|">) (h | i) }}'),
        ("{{ if $x := f 1 }}{{ (f 1).f }}", "{{ if $x := < 1 >}}{{ (< 1>).f }}"),
        ("{{ f\n  `}}` '}' }}", "{{ <\n  `}}` '}' >}}"),
        ("{{ date now.Unix now }}", "{{ date (NOW).Unix (NOW) }}"),
        ('f {{ .f $f ff "f" `f` }} {{/* f }} {{ f */}} {{- /* f */ -}}', None),
    ],
)
def test_only_calls_are_rewritten(template, expected):
    assert rewritten(template.encode(), REWRITES).decode() == (expected or template)
