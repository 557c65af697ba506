"""Jsonnet's own evaluator, in a process of its own. It can import nothing but what is in its folder."""

import json
import sys
from pathlib import Path

import _jsonnet


def main() -> None:
    request, root = json.load(sys.stdin), Path.cwd().resolve()

    def load(folder: str, name: str) -> tuple[str, bytes]:
        for path in (Path(each, name).resolve() for each in (folder, *request["folders"])):
            if path.is_relative_to(root) and path.is_file():
                return str(path.relative_to(root)), path.read_bytes()
        raise RuntimeError("there is no such file in the repository")

    try:
        print(_jsonnet.evaluate_file(request["file"], import_callback=load, **request["variables"]))
    except RuntimeError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
