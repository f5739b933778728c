#!/usr/bin/env bash
# Builds the kernels and envs with other compilers and for other CPUs, with warnings as errors, and
# runs their C++ checks. On x86-64 Debian it needs:
#   apt-get install cmake clang g++-aarch64-linux-gnu qemu-user g++-mingw-w64-x86-64-posix
# With wine installed, the Windows build is run as well.
set -euo pipefail
cd "$(dirname "$0")/.."
build=${1:-build}

build() {
  echo "== $1"
  folder="$build/$1"
  cmake -S . -B "$folder" -DCMAKE_BUILD_TYPE=Release -DRUNNER_MODULE=OFF -DRUNNER_CHECKS=ON \
    -DRUNNER_WERROR=ON -DCMAKE_CXX_COMPILER="$2" "${@:3}" >/dev/null
  cmake --build "$folder" --parallel "$(nproc)" >"$folder/log" 2>&1 || { cat "$folder/log"; exit 1; }
}
cross=(-DCMAKE_EXE_LINKER_FLAGS=-static)

build clang clang++
"$folder/check_kernels"
"$folder/check_pool"
echo "== the same, on a CPU without AVX, and on one without AVX-512"
qemu-x86_64 -cpu Nehalem "$folder/check_kernels"
qemu-x86_64 -cpu max,-avx512f "$folder/check_kernels"

build arm64 aarch64-linux-gnu-g++ "${cross[@]}" -DCMAKE_SYSTEM_NAME=Linux
qemu-aarch64 "$folder/check_kernels"
qemu-aarch64 "$folder/check_pool"

build mingw x86_64-w64-mingw32-g++-posix "${cross[@]}" -DCMAKE_SYSTEM_NAME=Windows
if command -v wine >/dev/null; then
  WINEPREFIX="$(realpath "$build")/wine"
  export WINEPREFIX WINEDEBUG=-all WINEDLLOVERRIDES="mscoree=;mshtml="
  wine "$folder/check_kernels.exe"
  wine "$folder/check_pool.exe"
else
  echo "compiled, and not run: wine is not installed"
fi
