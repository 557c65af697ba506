"""The entry point: finds the command, and turns every failure into a short message and an exit code."""

import atexit
import gc
import os
import sys
import traceback
from importlib import import_module
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from gitsync import __version__
from gitsync.cli.output import say, say_error
from gitsync.cli.signals import raise_on_signals
from gitsync.model.errors import GitsyncError
from gitsync.model.redact import mask_for_any_app

# Each command's module and function. Only the one that is called gets imported.
COMMANDS = {
    "sync": "sync.sync",
    "diff": "diff.diff",
    "render": "render.render",
    "tree": "tree.tree",
    "run": "run.run",
    "status": "status.status",
    "history": "history.history",
    "wait": "wait.wait",
    "ui": "ui.ui",
    "health": "health.health",
    "trigger": "operate.trigger",
    "suspend": "operate.suspend",
    "resume": "operate.resume",
    "approve": "operate.approve",
    "promote": "operate.promote",
    "rollback": "operate.rollback",
    "adopt": "operate.adopt",
    "uninstall": "uninstall.uninstall",
    "images": "images.update",
    "check": "check.check",
    "install": "install.install",
    "import": "migrate.import_",
    "tools": "tools.install",
    "sandbox": "sandbox.sandbox",
    "demo": "demo.demo",
}
_GROUPS = {
    "images": "Write new tags of images to Git.",
    "tools": "Install kustomize, helm, sops and other outside programs.",
}


def main() -> NoReturn:
    # The collector finds little during imports and nothing of use at exit, yet costs a short command much.
    gc.set_threshold(50_000, 20, 50)
    atexit.register(gc.freeze)
    raise_on_signals()
    arguments = sys.argv[1:]
    called = arguments[0] if arguments else ""
    program = "kubectl gitsync" if Path(sys.argv[0]).stem == "kubectl-gitsync" else "gitsync"
    try:
        command = typer.main.get_command(application_for(called, program))
        sys.exit(command.main(arguments, program, "_GITSYNC_COMPLETE", standalone_mode=False))
    except typer.TyperException as error:
        _explain_call(error.format_message(), f"{program} {called}" if called in COMMANDS else program)
        sys.exit(2)
    except Exception as error:
        code = _explain_failure(error)
        sys.exit(2 if called == "diff" else code)  # To `diff`, 1 means differences.


def application_for(called: str, program: str = "gitsync") -> typer.Typer:
    description = "Keeps Kubernetes clusters equal to Git. To see it work, run `gitsync demo`."
    application = _group(description, completion=program == "gitsync")  # A shell completes only one word.
    application.callback()(_options)
    for name in [called] if called in COMMANDS else COMMANDS:
        module, _, function = COMMANDS[name].partition(".")
        command = getattr(import_module(f"gitsync.cli.{module}"), function)
        if name in _GROUPS:
            group = _group(_GROUPS[name])
            group.command()(command)
            application.add_typer(group, name=name)
        else:
            # Left to itself, the list of commands cuts each summary short.
            application.command(name, short_help=command.__doc__.partition("\n")[0])(command)
    return application


def _group(description: str, completion: bool = False) -> typer.Typer:
    return typer.Typer(
        help=description,
        add_completion=completion,
        no_args_is_help=True,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"gitsync {__version__}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Declares the options that stand before a command."""


def _explain_call(message: str, command: str) -> None:
    if message.startswith("Usage:"):
        say(message)
    else:
        stop = "" if message.endswith((".", "?")) else "."
        say_error(f"{message}{stop} See `{command} --help`.")


def _explain_failure(error: Exception) -> int:
    if os.environ.get("GITSYNC_DEBUG") == "1":
        say(mask_for_any_app("".join(traceback.format_exception(error))))
    while isinstance(error, ExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, GitsyncError):
        say_error(str(error))
        return error.exit_code
    cause = mask_for_any_app(str(error)).partition("\n")[0]
    say_error(f"unexpected {type(error).__name__}: {cause}. GITSYNC_DEBUG=1 shows where it arose")
    return 1
