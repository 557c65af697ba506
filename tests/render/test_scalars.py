"""kubectl is the oracle, both for what we read and for what we write."""

import json
import random

from gitsync.model.yamltext import dump_yaml, load_documents
from tests.render.helpers import kubectl_reads

HEAD = "apiVersion: example.com/v1\nkind: Sample\nmetadata: {name: sample}\nspec:\n"
KNOWN = """
= 12:30 190:20:30.15 2026-12-25 2026-12-25T10:00:00Z y N on Off yEs TRUE nULL ~ null 0644 0o644 089 1e3
1E-3 1e+3 0x1F 0X1f -0x1F +12 0b101 -0b101 1_000 _1 1__0 1.0 1.10 1. .5 -.5 +.5 ._5 .5_5 1.2.3 0.0 -0 00
1e 1e999 9223372036854775807 9223372036854775808 18446744073709551616 -9223372036854775809
123456789012345678901234567890 1e20 1e21 0x 0o8 0b2 inf nan .infinity 100m 1Gi 1,000 ٣ <<a 0b-1
"""


def scalars():
    draw = random.Random(1)
    drawn = {"".join(draw.choices("0011789+-._exob:", k=draw.randint(1, 6))) for _ in range(4000)}
    return KNOWN.split() + sorted(text for text in drawn if text != "-" and not text.endswith(":"))


def disagreements(texts, data):
    [theirs], [ours] = kubectl_reads(data), load_documents(data, "sample.yaml")
    rows = zip(texts, ours.value["spec"], theirs["spec"], strict=True)
    return [row for row in rows if row[1] != row[2] or isinstance(row[1], bool) != isinstance(row[2], bool)]


def test_unquoted_scalars_mean_what_they_mean_to_kubectl():
    texts = scalars()
    assert disagreements(texts, (HEAD + "".join(f"- {text}\n" for text in texts)).encode()) == []


def test_keys_tags_and_merges_mean_what_they_mean_to_kubectl():
    texts = [
        *("{8080: a}", "{on: a}", "{0x10: a}", "{1.5: a}", "{2026-12-25: a}", "{a: 1, a: 2}", '{"<<": 1}'),
        *("!!str 1", '!!int "1"', "!!float 1", "!!binary aGk=", "!Ref text", "! 12", "!!null ~"),
        *("&a {x: 1, z: 1}", "&b {x: 2, w: 2}", "{<<: *a, x: 3}", "{x: 3, <<: *a}", "{<<: [*a, *b]}"),
        *(">-\n  a\n  b", "|+\n  a\n", "'it''s'", '"\\u00e9\\x41\\t"'),
    ]
    assert disagreements(texts, (HEAD + "".join(f"- {text}\n" for text in texts)).encode()) == []


def test_what_we_write_reads_back_the_same_in_kubectl():
    texts = [*scalars(), "", " a", "a ", "a\n", " a\nb", "a\n\n", "a\n---\nb", "a\r\nb", "\t", "<<", ".inf"]
    texts += ["a\x85b", "a\u2028b", "\ufeffa", "\x7f", "😀", "# a", "a: b", "*a", "---"]
    spec = {
        "texts": texts,
        "keys": dict.fromkeys(texts, 1),
        "others": [1e-7, 1e30, 0.5, -3, True, None, {}, []],
    }
    body = json.loads(json.dumps(load_documents(HEAD.encode(), "")[0].value | {"spec": spec}))
    assert kubectl_reads(dump_yaml(body).encode()) == [body]
