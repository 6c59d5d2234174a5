"""The installed library, as another project uses it."""

import os
import re
import subprocess

import pytest

from places import BUILD

pytestmark = pytest.mark.slow  # and a sanitized library would need a sanitized client

CLIENT = """
#include <stdio.h>
#include <tiercel/tiercel.h>
int main(void) {
    tiercel_pipeline *pipeline;
    printf("tiercel %s\\n", tiercel_version());
    return tiercel_pipeline_open(&pipeline, NULL, NULL) != TIERCEL_ERROR_ARGUMENT;
}
"""
PROJECT = """
cmake_minimum_required(VERSION 3.22)
project(client C)
find_package(tiercel 0.1 REQUIRED)
foreach(library tiercel static)
  add_executable(with_${library} client.c)
  target_link_libraries(with_${library} PRIVATE tiercel::${library})
endforeach()
"""


def run(*command, **environment):
    return subprocess.check_output(command, env=os.environ | environment, text=True)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """It is moved after installing, so nothing may remember where it went."""
    folder = tmp_path_factory.mktemp("package")
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def test_only_public_names_are_exported(prefix):
    exported = run("nm", "-D", "--defined-only", "-j", next(prefix.rglob("libtiercel.so"))).split()
    headers = " ".join(path.read_text() for path in prefix.rglob("*.h"))
    assert set(exported) == set(re.findall(r"TIERCEL_API [\w\s*]+?(tiercel_\w+)\(", headers))


@pytest.mark.parametrize("language", [["c", "-std=c11"], ["c++", "-std=c++11"]])
def test_each_header_compiles_alone(prefix, language):
    strict = ["-Wall", "-Wextra", "-Wpedantic", "-Werror", "-fsyntax-only"]
    headers = sorted(prefix.rglob("*.h"))
    assert headers
    run("cc", "-x", *language, *strict, f"-I{prefix}/include", *headers)


def test_a_client_builds_with_pkg_config(prefix, tmp_path):
    (tmp_path / "client.c").write_text(CLIENT)
    folder = next(prefix.rglob("pkgconfig"))
    flags = run("pkg-config", "--cflags", "--libs", "tiercel", PKG_CONFIG_PATH=str(folder))
    run("cc", tmp_path / "client.c", "-o", tmp_path / "client", *flags.split())
    said = run(tmp_path / "client", LD_LIBRARY_PATH=str(folder.parent))
    assert said == run(prefix / "bin" / "tiercel", "--version")


def test_a_client_builds_with_cmake(prefix, tmp_path):
    (tmp_path / "client.c").write_text(CLIENT)
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    run("cmake", "-S", tmp_path, "-B", tmp_path / "out", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path / "out")
    for program in ("with_tiercel", "with_static"):
        assert run(tmp_path / "out" / program) == run(prefix / "bin" / "tiercel", "--version")
