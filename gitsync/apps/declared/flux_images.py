"""Flux's ImageUpdateAutomation, with the ImagePolicies of its namespace and their ImageRepositories."""

import re
from collections.abc import Callable, Iterable

from gitsync.apps.declared.draft import Doubt, Draft, Name, Scope, has, without_empty
from gitsync.apps.declared.flux_sources import named_by, referred, registry_login, take_files
from gitsync.apps.declared.resource import Part, Resource
from gitsync.apps.sets.generators import Unusable, label_selector
from gitsync.model.objects import Json, labels

_SIGNATURES = r"^.*\.sig$"
_OWN_NAME = "kubernetes.io/metadata.name"
_REFSPEC = re.compile(r"refs/heads/[\w./-]+:(refs/[\w./%=,@+-]+)")
_CLASSES = {"alnum": "0-9A-Za-z", "alpha": "A-Za-z", "digit": "0-9", "lower": "a-z", "upper": "A-Z"}
_CLASSES |= {"xdigit": "0-9A-Fa-f", "word": r"\w"}
_OF_GO = re.compile(rf"\\.|\(\?<(?=\w)|\[:({'|'.join(_CLASSES)}):\]")


def from_automation(
    scope: Scope, automation: Resource, policies: Iterable[Name]
) -> tuple[Draft, list[Resource]]:
    """The draft's fields are an image update's; with none, it is switched off. Then each policy's resource.

    `scope` must take no source for the root's, or the GitRepository's own Secret is not read.
    """
    spec, draft = automation.spec, Draft(automation)
    if spec.take("suspend", False):
        return draft, []
    _take_source(scope, draft, spec)
    _take_commit(scope, draft, spec.at("git.commit"))
    _take_push(draft, spec.at("git.push"))
    draft.set(path=spec.take("update.path", ""), interval=spec.take("interval", ""))
    spec.take_if("update.strategy", "Setters")
    selects = _selector(draft, spec.at("policySelector"))
    found = (scope.find(name) for name in policies if name.namespace == automation.id.namespace)
    chosen = [each for each in found if each and selects(labels(each.body))]
    draft.fields["policies"] = [_policy(scope, draft, each) for each in chosen]
    draft.doubt_unread(automation, ("policyChangeDelay",))
    return draft, chosen


def _take_source(scope: Scope, draft: Draft, spec: Part) -> None:
    reference, source = spec.at("sourceRef"), Draft(draft.resource)
    if (name := named_by(reference, "GitRepository")).kind != "GitRepository":
        draft.doubt(reference, "kind", "gitsync can write only to a GitRepository")
        return
    if referred(scope, draft, reference, name):
        # As a Kustomization would name it, since `kind` may be left out here.
        body = {**draft.resource.body, "spec": name._asdict()}
        take_files(scope, source, Resource(body, name.namespace).spec, "")
    draft.doubts += (each for each in source.doubts if each.path[:2] != ("spec", "sparseCheckout"))
    draft.lacks |= source.lacks
    draft.set(repo=source.fields.get("repo"), auth=source.fields.get("auth"))
    own = spec.at("git.checkout.ref")
    ref = own or next((each.spec.at("ref") for each in source.sources), own)
    # In Flux the first of these that is set wins.
    given = ref.take_keys("commit", "name", "semver", "tag", "branch")
    key, value = next(iter(given.items()), ("branch", "master"))
    if key != "branch" and not (key == "name" and value.startswith("refs/heads/")):
        draft.doubt(ref, key, "gitsync writes only on top of a branch. Name one in git.checkout.ref.branch")
    draft.set(ref=value)


def _take_commit(scope: Scope, draft: Draft, commit: Part) -> None:
    draft.set(author=commit.at("author").take_keys("name", "email"))
    values = commit.take_mapping("messageTemplateValues")
    draft.update("declared", template=commit.take("messageTemplate", ""), templateValues=values)
    if not (key := commit.at("signingKey")):
        return
    key.take_if("type", "gpg")
    is_ssh = key.take_if("type", "ssh")
    setting, private, passphrase = (
        ("sshKey", "identity", "password") if is_ssh else ("gpgKey", "git.asc", "passphrase")
    )
    if secret := scope.secret(draft, key.at("secretRef"), "signingKey"):
        if not has(secret, private):
            draft.doubt(key, "secretRef", f"that Secret has no key {private}")
        draft.update("signingKey", **{setting: secret.ref(private)})
        draft.update("signingKey", passphrase=secret.ref(passphrase) if secret.text(passphrase) else None)


def _take_push(draft: Draft, push: Part) -> None:
    draft.set(pushBranch=push.take("branch", ""))
    options = [f"{key}={value}" if value else key for key, value in push.take_mapping("options").items()]
    draft.update("declared", pushOptions=options)
    if refspec := push.take("refspec", ""):
        if found := _REFSPEC.fullmatch(refspec):
            draft.update("declared", alsoTo=found[1])
        else:
            draft.doubt(push, "refspec", "write refs/heads/BRANCH:refs/..., which neither forces nor deletes")


def _selector(draft: Draft, part: Part) -> Callable[[dict[str, str]], bool]:
    try:
        return label_selector(part)
    except Unusable as error:
        draft.doubts.append(Doubt(part.resource, error.path, str(error)))
        return lambda _: False


def _policy(scope: Scope, draft: Draft, policy: Resource) -> Json:
    spec, reference = policy.spec, policy.spec.at("imageRepositoryRef")
    fields: Json = {"name": f"{policy.id.namespace}:{policy.id.name}", "suspend": spec.take("suspend", False)}
    fields["pattern"] = _in_python(spec.take("filterTags.pattern", ""))
    fields["extract"] = spec.take("filterTags.extract", "")
    fields |= _order(draft, spec.at("policy"))
    spec.take_if("digestReflectionPolicy", "Never")
    fields["followDigest"] = spec.take_if("digestReflectionPolicy", "Always")
    fields["pinDigest"] = spec.take_if("digestReflectionPolicy", "Always", "IfNotPresent")
    if repository := referred(scope, draft, reference, named_by(reference, "ImageRepository")):
        _check_access(draft, reference, repository)
        fields |= _repository(scope, draft, repository)
    draft.doubt_unread(policy, ("interval",))
    return fields


def _order(draft: Draft, policy: Part) -> Json:
    kinds = [kind for kind in ("semver", "numerical", "alphabetical") if policy.peek(kind) is not None]
    if len(kinds) != 1:
        draft.doubt(policy, "", "give exactly one of semver, numerical and alphabetical")
        return {}
    if kinds == ["semver"]:
        return {"semver": draft.checked_range(policy, "semver.range", policy.take("semver.range", ""))}
    policy.take_if(f"{kinds[0]}.order", "asc")
    return {"order": kinds[0], "descending": policy.take_if(f"{kinds[0]}.order", "desc")}


def _check_access(draft: Draft, reference: Part, repository: Resource) -> None:
    own = {_OWN_NAME: reference.resource.id.namespace}
    selectors = [
        each.take_mapping("matchLabels") for each in repository.spec.each("accessFrom.namespaceSelectors")
    ]
    if own[_OWN_NAME] != repository.id.namespace and not any(each in ({}, own) for each in selectors):
        cause = (
            f"that is in another namespace. Let its accessFrom select this one by {_OWN_NAME}, or select all"
        )
        draft.doubt(reference, "", cause)


def _repository(scope: Scope, draft: Draft, repository: Resource) -> Json:
    spec = repository.spec
    spec.take_if("provider", "generic")
    fields = {
        "image": spec.take("image", ""),
        "exclude": [_in_python(each) for each in spec.take_texts("exclusionList")] or [_SIGNATURES],
        "plainHttp": spec.take_flag("insecure"),
        "suspend": spec.take_flag("suspend"),
        "auth": registry_login(scope, draft, spec),
    }
    draft.doubt_unread(repository, ("interval", "timeout"))
    return without_empty(fields)


def _in_python(pattern: str) -> str:
    """The few things that Go's regular expressions spell in another way."""
    spellings = {r"\z": r"\Z", "(?<": "(?P<"}
    return _OF_GO.sub(
        lambda found: _CLASSES[found[1]] if found[1] else spellings.get(found[0], found[0]), pattern
    )
