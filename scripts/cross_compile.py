"""Compiles a build's host code for aarch64, as on a Jetson, with warnings as errors.

Nothing is linked, and other libraries' headers are this machine's, so no aarch64 package is needed
but the compiler and its C library.
"""

import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
FOLDERS = ("src", "cli")
# What the compiler would find anyway comes last, or it would hide the C library of aarch64.
NATIVE_HEADERS = ("/usr/include", f"/usr/include/{os.uname().machine}-linux-gnu")


def cross_command(command: str) -> list[str]:
    words, kept = iter(shlex.split(command)), []
    for word in words:
        if word == "-isystem":
            folder = next(words)
            kept += [] if folder in NATIVE_HEADERS else [word, folder]
        elif word.startswith(("-D", "-I", "-W", "-f", "-std", "-isystem")):
            kept.append(word)
    last = [f"-idirafter{folder}" for folder in NATIVE_HEADERS]
    return ["aarch64-linux-gnu-gcc", *kept, *last, "-Werror", "-pipe", "-S", "-o", "-"]


def compiles(entry: dict[str, str]) -> bool:
    command = [*cross_command(entry["command"]), entry["file"]]
    done = subprocess.run(command, cwd=entry["directory"], stdout=subprocess.DEVNULL, check=False)
    return done.returncode == 0


def is_host_code(path: Path) -> bool:
    return path.suffix == ".c" and any(path.is_relative_to(ROOT / folder) for folder in FOLDERS)


if __name__ == "__main__":
    listed = json.loads((Path(sys.argv[1]) / "compile_commands.json").read_text())
    entries = {e["file"]: e for e in reversed(listed) if is_host_code(Path(e["file"]).resolve())}
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(compiles, entries.values()))
    print(f"aarch64: {sum(results)} of {len(results)} files compile")
    sys.exit(not (results and all(results)))
