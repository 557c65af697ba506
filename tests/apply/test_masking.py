"""What is typed into the cluster stays there, and what Git shows is shown."""

import json
import signal

from gitsync.model.yamltext import dump_yaml
from tests.apply.helpers import applied, binding, changed_fields, refused, role
from tests.apply.test_leaks import Canaries, stored_state
from tests.cli.calling import until_allowed
from tests.support.argocd import TRACKING
from tests.support.manifests import config_map, deployment, secret, widget, widget_definition
from tests.support.slack import Slack
from tests.support.waiting import eventually

MAIN = "spec.template.spec.containers[name=main]"


def kubectl(project, *args, **options):
    project.cluster.kubectl("-n", project.namespace, *args, **options)


def crashing_pod(project):
    pods = project.cluster.list("Pod", project.namespace)
    return next((each for each in pods if "CrashLoopBackOff" in json.dumps(each["status"])), None)


def test_a_variable_set_by_hand_is_named_and_its_value_goes_nowhere(project):
    canaries = Canaries()
    project.configure(settings={"notifications": [{"type": "slack", "url": {"env": "SLACK"}}]})
    project.commit(deployment("web", replicas=0))
    with Slack(min_gap=0) as slack, project.daemon({"SLACK": slack.url}) as daemon:
        eventually(lambda: (record := project.record()) and record.status.healthy_revision)
        kubectl(project, "set", "env", "deployment/web", f"DB_PASSWORD={canaries.new('hunter2secret')}")
        eventually(lambda: any("DB_PASSWORD" in each for each in slack.texts))
        logs = daemon.finish(signal.SIGTERM)
    status = project.command("status", "app").out
    assert "DB_PASSWORD" in status
    canaries.assert_absent("status", status)
    canaries.assert_absent("Slack", json.dumps(slack.messages))
    canaries.assert_absent("logs", logs.err)
    canaries.assert_absent("state", stored_state(project))
    canaries.assert_absent("Events", json.dumps(project.cluster.list("Event", project.namespace)))


def test_a_diff_hides_typed_text_and_shows_amounts_images_and_what_git_had(project):
    def objects(motto):
        container = {"args": ["serve"], "resources": {"limits": {"memory": "1Gi"}}}
        data = {"url": "db", "pin": "none", "short": "none", "debug": "false", "motto": motto}
        return deployment("web", container=container, replicas=0), config_map("settings", data)

    applied(project, *objects("from the first commit"))
    typed = {"url": "db?password=hunter2", "pin": "4711", "short": "pw", "debug": "true"}
    project.cluster.patch("ConfigMap", "settings", project.namespace, {"data": typed})
    edit = {"name": "main", "image": "example.com/app:1.2.3", "args": ["serve", "--token=hunter2"]}
    edit |= {"resources": {"limits": {"memory": "12345Mi"}}, "env": [{"name": "V", "value": "1.2.3"}]}
    patch = {"spec": {"replicas": 2, "paused": True, "template": {"spec": {"containers": [edit]}}}}
    kubectl(project, "patch", "deployment/web", "-p", json.dumps(patch))
    kubectl(project, "annotate", "deployment/web", "note=the password is hunter2")
    kubectl(project, "annotate", "deployment/web", f"{TRACKING}=blog:apps/Deployment:shop/blog")
    kubectl(project, "annotate", "configmap/settings", f"{TRACKING}=hunter2")
    project.commit(*objects("from the second"))
    assert changed_fields(project.diff()) == {
        ("settings", "data.url"): ("***", "db"),
        ("settings", "data.pin"): ("***", "none"),
        ("settings", "data.short"): ("***", "none"),
        ("settings", "data.debug"): ("true", "false"),
        ("settings", "data.motto"): ("from the first commit", "from the second"),
        ("settings", f'metadata.annotations["{TRACKING}"]'): ("***", None),
        ("web", f'metadata.annotations["{TRACKING}"]'): ("blog:apps/Deployment:shop/blog", None),
        ("web", "metadata.annotations.note"): ("***", None),
        ("web", "spec.replicas"): ("2", "0"),
        ("web", "spec.paused"): ("true", None),
        ("web", f"{MAIN}.image"): ("example.com/app:1.2.3", "example.com/app:1"),
        ("web", f"{MAIN}.args"): ('["serve", "***"]', '["serve"]'),
        ("web", f"{MAIN}.env"): ('[{"name": "V", "value": "***"}]', None),
        ("web", f"{MAIN}.resources.limits.memory"): ("12345Mi", "1Gi"),
    }


def test_a_refusal_does_not_quote_typed_text(project):
    def frozen(password):
        return config_map("frozen", {"password": password}) | {"immutable": True}

    kubectl(project, "create", "-f", "-", stdin=dump_yaml(frozen("hunter2secret")))
    assert "data.password is *** and Git has changeme" in refused(project, frozen("changeme"))


def test_an_error_of_the_server_does_not_quote_what_another_manager_wrote(project):
    group = f"{project.namespace}.example.com"
    definition = widget_definition(group)
    spec = definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
    spec["properties"]["note"] = {"type": "string", "maxLength": 50}
    spec["x-kubernetes-validations"] = [{"rule": "self.size < 9", "messageExpression": "'over ' + self.note"}]
    applied(project, definition, widget(group, "a", size=1))
    edit = json.dumps({"spec": {"note": "hunter2secret"}})
    kubectl(project, "patch", f"widgets.{group}/a", "--type=merge", "--field-manager=console", "-p", edit)
    assert "over ***" in refused(project, definition, widget(group, "a", size=9))


def test_a_secret_that_holds_a_name_garbles_no_app(project):
    def postgres(tag):
        return deployment("postgres", container={"name": "postgres", "image": f"postgres:{tag}"})

    project.configure("db", "other")
    login = secret("login", {"username": "postgres", "password": "password", "team": "payments"})
    project.commit(login, postgres("15"), app="db")
    project.commit(config_map("notes", {"owner": "payments"}), app="other")
    assert project.command("sync").code == 0

    project.commit(login, postgres("crash"), app="db")
    project.commit(config_map("notes", {"owner": "postgres"}), app="other")
    for form in ("text", "json", "markdown"):
        shown = project.command("diff", "-o", form).out
        assert "postgres:15" in shown and "payments" in shown and "***" not in shown
    shown = project.command("sync", "--no-wait").err
    eventually(lambda: crashing_pod(project))
    shown += project.command("sync", "--timeout=1s").err + project.command("status", "db").out
    assert "kubectl logs postgres-" in shown and "***" not in shown


def test_a_pods_last_words_hide_a_secret_from_outside_the_app(project):
    password = "canary-" + "7" * 40
    kubectl(project, "create", "secret", "generic", "outside", f"--from-literal=password={password}")
    reads = {"envFrom": [{"secretRef": {"name": "outside"}}]}
    applied(project, deployment("web", "crash", container=reads))

    said = f"login refused {'x' * 260} {password}"
    path = "/status/containerStatuses/0/lastState/terminated/message"
    patch = json.dumps([{"op": "add", "path": path, "value": said}])
    name = eventually(lambda: crashing_pod(project))["metadata"]["name"]
    kubectl(project, "patch", "pod", name, "--subresource=status", "--type=json", "-p", patch)
    message = project.sync(timeout=1).message
    assert "login refused" in message and "canary" not in message

    # An account that may not read the Secret cannot tell what to hide.
    rules = ("apps", "deployments", "*"), ("", "pods events", "get list watch")
    for body in (role("limited", *rules), binding("limited", "limited", "limited", project.namespace)):
        kubectl(project, "create", "-f", "-", stdin=dump_yaml(body))
    user = f"system:serviceaccount:{project.namespace}:limited"
    until_allowed(project.cluster, user, "list", "pods", project.namespace)
    project.configure(serviceAccount="limited")
    message = project.sync(timeout=1, adopt=True).message
    assert "keeps crashing" in message and "login refused" not in message
