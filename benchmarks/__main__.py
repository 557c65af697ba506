"""`make bench`, or `make bench ARGS=reactions` for some of it. Run nothing else meanwhile."""

import argparse
import compileall
import os
from pathlib import Path

import gitsync
from benchmarks.against import against_argocd, against_argocd_charts
from benchmarks.bench import new_bench
from benchmarks.scenarios import ALL
from gitsync.tools.install import ensure_program

WITH_OWN_SANDBOXES = (against_argocd, against_argocd_charts)

by_name = {scenario.__name__: scenario for scenario in (*ALL, *WITH_OWN_SANDBOXES)}
parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("scenarios", nargs="*", help=f"any of: {', '.join(by_name)}")
names = parser.parse_args().scenarios or list(by_name)
if unknown := set(names) - by_name.keys():
    parser.error(f"no scenario is named {', '.join(sorted(unknown))}")

for program in ("kustomize", "helm"):
    ensure_program(program)
# As pip does when it installs a wheel.
compileall.compile_dir(Path(gitsync.__file__).parent, quiet=1)
print(f"{os.cpu_count()} cores")
for name in names:
    print(f"\n{name}")
    if (scenario := by_name[name]) in WITH_OWN_SANDBOXES:
        scenario()
    else:
        with new_bench() as bench:
            scenario(bench)
