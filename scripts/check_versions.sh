#!/usr/bin/env bash
# Usage: check_versions.sh lowest|newest [PYTEST_ARGUMENTS]
# Runs the tests with the lowest versions that pyproject.toml allows, or with the newest.
# PYTHON chooses the interpreter, and VENV names a folder to keep for the next run.
set -euo pipefail
cd "$(dirname "$0")/.."
case ${1:-} in
lowest) resolution=lowest-direct ;;
newest) resolution=highest ;;
*) echo "usage: $0 lowest|newest [PYTEST_ARGUMENTS]" >&2 && exit 2 ;;
esac
if [ -z "${VENV:-}" ]; then
  VENV=$(mktemp -d)
  trap 'rm -rf "$VENV"' EXIT
fi
"${PYTHON:-python3}" -m venv "$VENV"
export PATH="$VENV/bin:$PATH" VIRTUAL_ENV="$VENV"
pip install --quiet uv
extras=(test gp mp4 onnx tensorboard joblib submitit)
python -c "import sys; sys.exit(sys.version_info >= (3, 11))" || extras+=(envpool)  # none for 3.10
uv pip install --quiet --resolution "$resolution" --requirement pyproject.toml "${extras[@]/#/--extra=}"
uv pip install --quiet scikit-build-core pybind11 cmake ninja
pip install --quiet --no-build-isolation --no-deps --editable . \
  --config-settings=build-dir="$VENV/build"
uv pip list
OMP_WAIT_POLICY=passive python -m pytest -n auto --maxprocesses 8 --dist worksteal "${@:2}"
