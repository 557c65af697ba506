import pytest

from tests.render.helpers import chart, config_map

VARIABLES = {"COUNT": "3", "ON": "true", "EMPTY": "", "ODD": "a: b\n---\n${COUNT}"}
HEAD = "apiVersion: example.com/v1\nkind: Sample\nmetadata:\n  name: sample\nspec:\n"


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("${COUNT}", 3),
        ("${ON}", True),
        ('"${COUNT}"', "3"),
        ("${COUNT:text}", "3"),
        ("web-${COUNT}", "web-3"),
        ("${ODD}", VARIABLES["ODD"]),
        ("${UNSET:=a} ${EMPTY:-b} ${EMPTY-c}.", "a b ."),
        ("$${COUNT} $COUNT $(COUNT) $$ ${1}", "${COUNT} $COUNT $(COUNT) $$ ${1}"),
        ("\n    key-${COUNT}: a", {"key-3": "a"}),
        ("\n    env:\n    - value: ${COUNT}", {"env": [{"value": "3"}]}),
        ("${UNSET:-${COUNT}}", 3),
        ("${UNSET:-${EMPTY:-a-${ON}}} ${ON:-${GONE}}", "a-true true"),
        ('${UNSET:-{}} ${UNSET:={"a":{"b":${COUNT}}}}', '{} {"a":{"b":3}}'),
        ("$${UNSET:-${COUNT}} ${call({})}", "${UNSET:-3} ${call({})}"),
        ("a # ${UNSET}", "a"),
    ],
)
async def test_a_value_is_substituted_without_changing_the_structure(project, written, value):
    [body] = await project.bodies({"a.yaml": f"{HEAD}  field: {written}\n"}, substitute=VARIABLES)
    assert repr(body["spec"]["field"]) == repr(value)


async def test_an_unset_variable_is_an_error_with_its_line(project):
    message = await project.error({"a.yaml": HEAD + "  a: ${GONE}\n  b: ${ON%e}\n"}, substitute=VARIABLES)
    first, second = message.splitlines()
    assert first.startswith("a.yaml:6: spec.a uses ${GONE}, which is not set. Add it to the app's")
    assert second.startswith("a.yaml:7: spec.b applies a shell function to ${ON}")


async def test_it_is_opt_in_and_an_object_can_opt_out(project):
    assert await project.data({"a.yaml": config_map(a="${ON}")}) == {"a": "${ON}"}
    assert await project.data(substitute=VARIABLES) == {"a": "true"}
    metadata = {"name": "script", "annotations": {"gitsync.dev/substitute": "disabled"}}
    files = {"a.yaml": config_map(a="${HOME}") | {"metadata": metadata}}
    assert await project.data(files, substitute=VARIABLES) == {"a": "${HOME}"}


async def test_it_follows_kustomize_and_helm(project):
    files = {"a/kustomization.yaml": {"resources": ["a.yaml"]}, "a/a.yaml": config_map("a", count="${COUNT}")}
    bodies = await project.bodies(files | chart("b", "count: ${COUNT}"), substitute=VARIABLES)
    assert bodies == [config_map("a", count="3"), config_map("b", count="3")]


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ("${UNSET:-${GONE}}", "uses ${GONE}, which is not set"),
        ("${UNSET:-{}", "has unpaired braces in ${UNSET}"),
        ("${ON/${COUNT}/a}", "applies a shell function to ${ON}"),
        ("${ON_${COUNT}}", "uses ${ON_}, which is not set"),
    ],
)
async def test_nesting_that_gives_no_value_is_an_error(project, written, said):
    assert said in await project.error({"a.yaml": f"{HEAD}  a: {written}\n"}, substitute=VARIABLES)


@pytest.mark.parametrize(
    "spec",
    [
        '  id: "${COUNT}"\n  size: ${COUNT}\n',
        "  on-call: '${ON}'\n  ids:\n  - \"${COUNT}\"\n  - ${COUNT}\n",
        '  id: "0${COUNT}"\n  long: "${COUNT}${COUNT}"\n  other: "${UNSET:-7}"\n',
        '  script: |\n    echo "${COUNT}"\n  kept: "$${COUNT}"\n',
    ],
)
async def test_quotes_mean_the_same_under_kustomize(project, spec):
    plain = await project.bodies({"a.yaml": HEAD + spec}, substitute=VARIABLES)
    built = await project.bodies({"kustomization.yaml": {"resources": ["a.yaml"]}}, substitute=VARIABLES)
    assert built == plain


@pytest.mark.parametrize(
    "patch",
    [
        {"path": "patch.yaml"},
        {"patch": HEAD + '  id: "${COUNT}"\n  size: ${COUNT}\n'},
        {
            "target": {"kind": "Sample"},
            "patch": '- {op: add, path: /spec/id, value: "${COUNT}"}\n'
            "- op: add\n  path: /spec/size\n  value: ${COUNT}\n",
        },
    ],
)
async def test_the_quotes_of_a_patch_count_and_not_those_that_it_replaces(project, patch):
    files = {
        "kustomization.yaml": {"resources": ["a.yaml"], "patches": [patch], "namePrefix": "prod-"},
        "a.yaml": HEAD + '  id: ${COUNT}\n  size: "${COUNT}"\n',
        "patch.yaml": HEAD + '  id: "${COUNT}"\n  size: ${COUNT}\n',
    }
    [body] = await project.bodies(files, substitute=VARIABLES)
    assert body["spec"] == {"id": "3", "size": 3}
