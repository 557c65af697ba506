"""Takes objects through random edits under both `kubectl apply` and gitsync, and compares the results.

Each object is a history of its own, and a whole batch goes through one apply and one sync at each step.
Where the two differ, gitsync's object must be the one that kubectl makes afresh from the same manifest,
with the other managers' lasting edits made again. That is the rule of docs/applying.md.
"""

import json
import re
import subprocess
from collections import Counter
from dataclasses import dataclass, field

from gitsync.engine.validate.compare import differences
from gitsync.model.fields import ABSENT
from gitsync.tools.install import ensure_program
from tests.differential.manifests import GROUP, KINDS, WIDGET_SCHEMA, Choices, manifest
from tests.differential.others import edits_for
from tests.support.manifests import widget_definition

ALLOCATED = {"clusterIP", "clusterIPs", "healthCheckNodePort", "nodePort"}
BOOKKEEPING = re.compile(r"gitsync\.dev/|.*kubernetes\.io/|deprecated\.daemonset")
# These have most of the fields.
DRAWN_KINDS = [*KINDS, "Deployment", "Service", "Widget", "Widget"]


@dataclass
class History:
    seed: int
    past: list = field(default_factory=list)  # manifests and edits, for the report
    edits: list = field(default_factory=list)  # other managers' that must still show
    remade: int = 0

    def __post_init__(self):
        self.kind, self.name = DRAWN_KINDS[self.seed % len(DRAWN_KINDS)], f"seed-{self.seed}"
        self.choices = Choices(self.seed)
        self.manifest = manifest(self.kind, self.name, self.choices)

    @property
    def twin_name(self):
        return f"{self.name}-twin-{self.remade}"

    @property
    def twin(self):
        return self.manifest | {"metadata": self.manifest["metadata"] | {"name": self.twin_name}}

    def advance(self):
        """Draws the next commit. Returns what other managers do before it."""
        before, random = self.manifest, self.choices.random
        self.choices.edit()
        self.manifest = manifest(self.kind, self.name, self.choices)
        possible = [
            each
            for each in edits_for(self.kind)
            if each.fits(before)
            and each not in self.edits
            and (each.lasts or each.is_undone_by(self.manifest))
        ]
        made = random.sample(possible, min(len(possible), random.choice((0, 0, 1, 2))))
        # Where both edit one atomic field between two syncs, the server keeps only the last one's name.
        made = list({each.path: each for each in made}.values())
        self.edits = [each for each in self.edits + made if each.outlives(self.manifest)]
        self.past += [before, *made]
        return made


class Batch:
    def __init__(self, project, seeds):
        self.project, self.cluster = project, project.cluster
        project.configure(prune="never", timeout="5m")
        self.twins = self.cluster.new_namespace()
        self.histories = [History(seed) for seed in seeds]
        self.counts, self.findings = Counter(histories=len(self.histories)), []

    def run(self, commits):
        definition = widget_definition(GROUP)
        definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"] = WIDGET_SCHEMA
        self.cluster.apply(definition)
        self.cluster.path(f"Widget.{GROUP}")
        adopted = [each.manifest for each in self.histories if each.choices.random.random() < 0.25]
        self._kubectl_apply(adopted, self.project.namespace)
        for number in range(commits):
            for history in self.histories if number else ():
                for edit in history.advance():
                    self._make(edit, history.kind, history.name, self.project.namespace)
                    self._make(edit, history.kind, history.twin_name, self.twins, may_fail=True)
                    self.counts["edits by others"] += 1
            self._kubectl_apply([each.twin for each in self.histories], self.twins)
            self._sync()
            self._compare()
            self._check_settled()
        return self

    def _kubectl_apply(self, objects, namespace):
        """It goes on past an object that it cannot apply."""
        command = [ensure_program("kubectl"), f"--kubeconfig={self.cluster.kubeconfig}", "-n", namespace]
        command += [f"--cache-dir={self.cluster.sandbox.directory / 'kubectl-cache'}", "apply", "-f", "-"]
        # Its built-in schemas give the same patches, and save it parsing the server's for each object.
        command += ["--validate=false", "--openapi-patch=false"]
        text = "\n".join(map(json.dumps, objects))
        return subprocess.run(command, input=text, capture_output=True, text=True, timeout=600).stderr

    def _make(self, edit, kind, name, namespace, may_fail=False):
        path = self.cluster.path(_qualified(kind), name, namespace)
        for _ in range(10):
            body = edit.made_on(self.cluster.request("GET", path).json())
            reply = self.cluster.request("PUT", path, json=body, params={"fieldManager": edit.manager})
            if reply.status_code != 409:
                break
        assert reply.is_success or may_fail, (edit, reply.text)

    def _sync(self):
        self._commit()
        while (result := self.project.sync(wait=False)).sync == "Failed":
            blamed = [each for each in self.histories if re.search(rf"/{each.name}\b", result.message)]
            assert blamed, result.message
            for history in blamed:
                self._found(history, re.findall(rf"/{history.name}\b.*", result.message))
            self._commit()

    def _commit(self):
        text = "\n---\n".join(json.dumps(each.manifest) for each in self.histories)
        self.project.repo.commit({"app/objects.yaml": text})

    def _compare(self):
        ours, twins = self._objects(self.project.namespace), self._objects(self.twins)
        unlike = [each for each in self.histories if _unlike(twins.get(each.twin_name), ours[each.name])]
        self.counts.update({"comparisons": len(self.histories), "made afresh": len(unlike)})
        for history in unlike:
            history.remade += 1
        errors = self._kubectl_apply([each.twin for each in unlike], self.twins)
        for history in unlike:
            assert self.cluster.get(_qualified(history.kind), history.twin_name, self.twins), errors
            for edit in history.edits:
                self._make(edit, history.kind, history.twin_name, self.twins)
            twin = self.cluster.get(_qualified(history.kind), history.twin_name, self.twins)
            if found := _unlike(twin, ours[history.name]):
                self._found(history, f"differs (field, kubectl, gitsync): {found}")
        for history in list(self.histories):
            if lost := [
                each for each in history.edits if each.made_on(ours[history.name]) != ours[history.name]
            ]:
                self._found(history, f"lost {lost}")

    def _check_settled(self):
        mark = self.cluster.mark()
        restless = {each.object.name: each.fields for each in self.project.diff().changes}
        self.project.sync(wait=False)
        restless = {each.name: "written again" for each in self.cluster.writes_since(mark)} | restless
        for history in [each for each in self.histories if each.name in restless]:
            self._found(history, f"not settled: {restless[history.name]}")

    def _objects(self, namespace):
        lists = (self.cluster.list(_qualified(kind), namespace) for kind in KINDS)
        return {each["metadata"]["name"]: each for listed in lists for each in listed}

    def _found(self, history, what):
        """That history ends here, and the others go on."""
        self.histories.remove(history)
        past = "".join(f"\n    {each}" for each in (*history.past, history.manifest))
        self.findings.append(f"{history.kind} {history.name}: {what}{past}")


def _qualified(kind):
    return f"{kind}.{GROUP}" if kind == "Widget" else kind


def _unlike(twin, ours):
    if twin is None:
        return ["kubectl made none"]
    found = differences(_comparable(twin), _comparable(ours))
    # The server records no owner for an empty list with keys, so a custom resource keeps it.
    return [each for each in found if each[1:] != (ABSENT, [])]


def _comparable(body):
    marks = {
        place: {
            key: value for key, value in body["metadata"].get(place, {}).items() if not BOOKKEEPING.match(key)
        }
        for place in ("labels", "annotations")
    }
    content = {key: value for key, value in body.items() if key not in ("metadata", "status")}
    return _meaning(content) | {"metadata": marks}


def _meaning(value, key=""):
    """Without what is allocated for each object, or is there to no effect."""
    if key in ALLOCATED:
        return "allocated"
    if isinstance(value, dict):
        stated = {name: item for name, item in value.items() if item != {"partition": 0}}
        return {name: _meaning(item, name) for name, item in stated.items() if name != "volumeName"}
    if not isinstance(value, list):
        return value
    items = [_meaning(item) for item in value]
    if key == "env":
        return _variables(items)
    if key in ("ports", "imagePullSecrets"):
        items = [item for index, item in enumerate(items) if item not in items[:index]]
    # Where another manager's item stands among Git's is not defined.
    return sorted(
        items, key=lambda item: "theirs" in str(item.get("name", item) if isinstance(item, dict) else item)
    )


def _variables(items):
    """As the kubelet reads them, in the order in which they get their last values."""
    values = {}
    for item in items:
        text = item.get("value") or str(item.get("valueFrom", ""))
        text = re.sub(r"\$\((\w+)\)", lambda match: values.get(match[1], match[0]), text)
        values.pop(item["name"], None)
        values[item["name"]] = text
    return [{"name": name, "value": values[name]} for name in sorted(values, key="INJECTED".__eq__)]
