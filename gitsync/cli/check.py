"""gitsync check."""

from typing import Annotated

import typer

from gitsync.cli import options
from gitsync.cli.lines import BLANK, Span, line, show
from gitsync.cli.signals import run_async
from gitsync.model.errors import ClusterUnreachable, UsageError
from gitsync.model.plural import counted

_STYLES = {"ok": "green", "note": "cyan", "warning": "yellow", "problem": "red"}


def check(
    config: options.Config,
    strict: Annotated[bool, typer.Option("--strict", help="Exit 1 on warnings too.")] = False,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    state_namespace: options.StateNamespace = None,
) -> None:
    """Check a configuration, what it needs here, and your rights in the cluster.

    Exits 2 if the configuration is wrong, and 1 on a problem: a missing right, a wrong marker for an image,
    or a cluster that is too old. A missing secret or program is a warning, as the daemon may run elsewhere. A
    note says what degrades without an optional right. No app is rendered, so only common kinds are checked.
    """
    from gitsync.cli.check_needs import Finding, local_findings
    from gitsync.cli.check_rights import cluster_findings
    from gitsync.config.fleets import targets_of
    from gitsync.config.load import load_settings
    from gitsync.engine.prepare import health_checks

    settings = load_settings(config)
    count, targets = (
        len(settings.apps),
        [each for app in settings.apps for each in targets_of(app, settings.clusters)],
    )
    settings = settings.model_copy(update={"apps": tuple(targets)})
    if wrong := [str(problem) for app in settings.apps for problem in health_checks.invalid(app)]:
        raise UsageError("\n".join(wrong))
    findings = [Finding("ok", f"{config} is valid: {counted(count, 'app')}")]
    findings += local_findings(settings)
    if settings.image_updates:
        from gitsync.cli.check_images import image_findings

        findings += run_async(image_findings(settings))
    try:
        findings += run_async(cluster_findings(settings, kubeconfig, context, state_namespace))
    except (ClusterUnreachable, UsageError) as error:
        if kubeconfig or context:
            raise
        findings.append(Finding("note", f"rights were not checked: {error}"))

    levels = [finding.level for finding in findings]
    tally = [counted(levels.count(level), level) for level in ("problem", "warning") if level in levels]
    lines = [line(Span(f"{level}:", _STYLES[level]), f" {text}") for level, text in findings]
    show([*lines, BLANK, line(f"Found {' and '.join(tally) or 'no problems'}.")])
    if "problem" in levels or (strict and "warning" in levels):
        raise typer.Exit(1)
