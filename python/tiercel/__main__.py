"""The `tiercel` command: the C program that the package carries takes this process's place."""

import os
import sys

from ._library import FOLDER


def main() -> None:
    program = FOLDER / "bin" / "tiercel"
    try:
        os.execv(program, ["tiercel", *sys.argv[1:]])
    except OSError as error:
        sys.exit(f"tiercel: cannot run {program}: {error.strerror}; install the package with pip")


if __name__ == "__main__":
    main()
