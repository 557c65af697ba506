"""Arguments and options that several commands share."""

import re
from pathlib import Path
from typing import Annotated, Literal

import typer

from gitsync.config.names import LABEL_RULE, is_dns_label
from gitsync.model.durations import parse_duration


def seconds(text: str) -> float:
    try:
        length = parse_duration(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None
    if not 0 < length <= parse_duration("3650d"):
        raise typer.BadParameter(f"{text!r} is out of range; give more than nothing and at most 3650d")
    return length


def revision(text: str) -> str:
    if not re.fullmatch(r"(sha256:)?[0-9a-f]{7,64}", text.lower()):
        raise typer.BadParameter(f"{text!r} is not a commit's SHA; give at least its first 7 characters")
    return text.lower()


def revision_with_settings(text: str) -> str:
    numbered = re.fullmatch(r"(.*)(\+[0-9]+)", text)
    return revision(numbered[1]) + numbered[2] if numbered else revision(text)


def _namespace(text: str) -> str:
    if not is_dns_label(text):
        raise typer.BadParameter(f"{text!r} is not a namespace's name; {LABEL_RULE}")
    return text


def _app_names(context: typer.Context, incomplete: str) -> list[str]:
    from gitsync.cli.completion import app_names

    return [name for name in app_names(context.params) if name.startswith(incomplete)]


AppName = Annotated[str, typer.Argument(metavar="APP", help="The app's name.", autocompletion=_app_names)]
OptionalAppName = Annotated[
    str | None, typer.Argument(metavar="APP", help="Show this app in depth.", autocompletion=_app_names)
]
TextOrJson = Annotated[Literal["text", "json"], typer.Option("--output", "-o", help="The output's format.")]

Kubeconfig = Annotated[
    str | None,
    typer.Option("--kubeconfig", metavar="FILE", help="As for kubectl; by default $KUBECONFIG."),
]
Context = Annotated[str | None, typer.Option("--context", metavar="NAME", help="The kubeconfig's context.")]
StateNamespace = Annotated[
    str | None,
    typer.Option(
        "--state-namespace", metavar="NAME", parser=_namespace, help="Where gitsync keeps its state."
    ),
]
Config = Annotated[Path, typer.Option("--config", "-c", metavar="FILE", help="The configuration.")]

# Where to look for recorded apps.
LookIn = Annotated[
    str | None,
    typer.Option(
        "--namespace",
        "-n",
        metavar="NAME",
        parser=_namespace,
        help="Only apps that are recorded in, or sync to, this namespace.",
    ),
]
StateConfig = Annotated[
    Path | None,
    typer.Option("--config", "-c", metavar="FILE", help="Look in this configuration's stateNamespace."),
]

# What to sync, compare or render.
AppNames = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="APP", help="Apps of the configuration; by default all.", autocompletion=_app_names
    ),
]
TargetConfig = Annotated[
    Path | None, typer.Option("--config", "-c", metavar="FILE", help="The configuration that has the apps.")
]
Source = Annotated[
    str | None,
    typer.Option(
        "--from",
        metavar="SOURCE",
        help="In place of -c: a Git or oci:// URL, a directory, a file, or - for stdin.",
    ),
]
Ref = Annotated[str | None, typer.Option("--ref", metavar="REF", help="The branch, tag or commit to read.")]
Semver = Annotated[
    str | None,
    typer.Option("--semver", metavar="RANGE", help="With --from, in place of --ref: the newest tag in it."),
]
Mirror = Annotated[
    list[str] | None,
    typer.Option("--mirror", metavar="FROM=TO", help="Call TO for URLs that start with FROM. Repeatable."),
]
SourcePath = Annotated[
    str | None, typer.Option("--path", metavar="PATH", help="With --from: the directory in the source.")
]
Name = Annotated[
    str | None,
    typer.Option(
        "--name", metavar="APP", help="With --from: the app's name; by default the path's or source's end."
    ),
]
Namespace = Annotated[
    str | None,
    typer.Option(
        "--namespace", "-n", metavar="NAME", parser=_namespace, help="For objects that name no namespace."
    ),
]
Values = Annotated[
    list[str] | None,
    typer.Option(
        "--values", metavar="FILE", help="With --from: a chart's values file, relative to it. Repeatable."
    ),
]
CreateNamespace = Annotated[
    bool, typer.Option("--create-namespace", help="Create the app's namespace if it is missing.")
]
Prune = Annotated[
    Literal["guarded", "always", "never"] | None,
    typer.Option("--prune", help="What happens to objects that the source drops; by default guarded."),
]
Children = Annotated[
    bool, typer.Option("--children", help="Run the Apps and the Flux and Argo CD resources as child apps.")
]
Recreate = Annotated[bool, typer.Option("--recreate", help="Replace objects whose immutable fields change.")]
Adopt = Annotated[
    bool, typer.Option("--adopt", help="Take over from another tool, or from another source of this app.")
]
TrustRef = Annotated[
    bool,
    typer.Option("--trust-ref", help="Let --ref run the app's renderer, and decrypt and read its secrets."),
]
Regenerate = Annotated[
    bool, typer.Option("--regenerate", help="Replace the generated passwords and keys that block a sync.")
]
Rerun = Annotated[bool, typer.Option("--rerun", help="Run failed Jobs and hooks again.")]
Stage = Annotated[str, typer.Option(metavar="NAME", help="Only this stage of the app.", show_default=False)]
