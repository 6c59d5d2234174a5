#!/usr/bin/env bash
# Prints the CMake flags that choose a CUDA compiler: the system's; else, where there is a driver,
# NVIDIA's pinned packages, which it installs into build/cuda; else none.
#
# usage: cuda-compiler.sh [--without-driver]
set -euo pipefail
cd "$(dirname "$0")/.."

pinned=build/cuda/nvidia/cu13
oldest_driver=580 # of the pinned release

use() {
    echo "-DTIERCEL_CUDA=ON -DCMAKE_CUDA_COMPILER=$1"
    exit
}

give_up() {
    echo "$1: building for the CPU only." >&2
    echo -DTIERCEL_CUDA=OFF
    exit "${2:-0}"
}

install_pinned() {
    scripts/setup.sh cuda &&
        echo "Installing NVIDIA's compiler into build/cuda: $(grep -v '^#' scripts/requirements-cuda.txt | xargs)" &&
        python3 -m venv build/cuda/installer &&
        build/cuda/installer/bin/pip install --quiet --disable-pip-version-check --upgrade --no-deps \
            --target build/cuda -r scripts/requirements-cuda.txt &&
        ln -sfn lib $pinned/lib64 # where nvcc looks
}

for candidate in "${CUDACXX:-}" nvcc "${CUDA_HOME:-/usr/local/cuda}/bin/nvcc"; do
    path=$(command -v "$candidate") || continue
    [[ $("$path" --version) =~ release\ ([0-9]+) ]] && ((BASH_REMATCH[1] >= 12)) && use "$path"
done
[[ -e $pinned/lib64 ]] && use "$PWD/$pinned/bin/nvcc"

if [[ ${1:-} != --without-driver ]]; then
    driver=$(nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null) ||
        give_up "No NVIDIA driver, and no nvcc of CUDA 12 or newer"
    ((${driver%%.*} >= oldest_driver)) ||
        give_up "Driver ${driver%%.*} needs a CUDA 12 toolkit installed, or an update to $oldest_driver"
fi
install_pinned >&2 || give_up "NVIDIA's compiler could not be installed" 1
use "$PWD/$pinned/bin/nvcc"
