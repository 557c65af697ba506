"""The programs that tests run. `python -m tests.support.programs` installs all that conda-forge has."""

import os
import shutil
import sys

import pytest

from gitsync.model.errors import ToolError
from gitsync.tools.catalog import PROGRAMS, Package
from gitsync.tools.install import ensure_package, ensure_program

# Tests that need another program of the catalogue (helm3, gitea, flux) call ensure_program themselves.
PINNED = ("kustomize", "helm", "sops", "age", "age-keygen", "kubectl", "jq")
# Installed where PATH lacks any program of the package.
TEST_PACKAGES = {
    Package("openssh", "10.5p1"): ("ssh", "ssh-keygen", "sshd"),
    Package("gnupg", "2.5.18"): ("gpg", "gpg-agent", "gpgconf"),
    Package("openssl", "3.6.5"): ("openssl",),
}
INSTALL_COMMANDS = {
    "chromium": "sudo apt-get install chromium",
    "gpg": "sudo apt-get install gnupg",
    "prometheus-alertmanager": "sudo scripts/install_alertmanager.sh",
    "promtool": "scripts/install_promtool.sh",
    "ssh-keygen": "sudo apt-get install openssh-client",
    "sshd": "sudo apt-get install openssh-server",
}


def provided():
    """The paths of the programs to put first on PATH, by name."""
    paths = {name: ensure_program(name) for name in PINNED}
    for package, names in TEST_PACKAGES.items():
        if not all(map(shutil.which, names)):
            try:
                folder = ensure_package(package)
            except ToolError as error:
                print(error, file=sys.stderr)
            else:
                paths |= {name: folder / "bin" / name for name in names}
    return paths


def need(name, *other_names, path=None):
    """The program's path. Without it the test is skipped, or in CI fails."""
    for each in (name, *other_names):
        if found := shutil.which(each, path=path):
            return found
    if os.environ.get("CI", "").lower() not in ("", "0", "false"):
        pytest.fail(_advice(name), pytrace=False)
    pytest.skip(_advice(name))


def missing_programs(reports):
    """A line for each program that these tests lacked."""
    texts = [str(report.longrepr) for report in reports]
    counts = {name: sum(_advice(name) in text for text in texts) for name in INSTALL_COMMANDS}
    return [f"{_advice(name)}  (tests not run: {count})" for name, count in counts.items() if count]


def _advice(name):
    return f"{name} is missing. On Debian or Ubuntu, run: {INSTALL_COMMANDS[name]}"


if __name__ == "__main__":
    for program in PROGRAMS:
        ensure_program(program)
    provided()
