#!/usr/bin/env bash
# Installs the last commit from a wheel and trains with it. --all also tries the other two ways to
# install. Dependencies come from the Python on the PATH, so that only runner itself is built.
set -euo pipefail
repository=$(git rev-parse --show-toplevel)
packages=$(python -c "import sysconfig; print(sysconfig.get_path('purelib'))")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
git clone --quiet "$repository" "$work/checkout"
mkdir "$work/elsewhere"
unset PYTHONPATH
export SKBUILD_CMAKE_BUILD_TYPE=None  # no optimisation, which is most of a build's time

python -m venv --without-pip "$work/venv"
python="$work/venv/bin/python"
echo "$packages" >"$("$python" -c "import sysconfig; print(sysconfig.get_path('purelib'))")/lent.pth"
install() { "$python" -m pip install --quiet --force-reinstall --no-deps "$@"; }
# Unoptimised kernels are slow, so each run does two updates and a short evaluation.
short=(env.num_envs=16 algo.horizon=16 algo.minibatch_size=128 total_steps=512 threads=1
  eval.episodes=4 eval.max_steps=50)
train_in() {
  (cd "$1" && "$python" -m runner env=breakout device=auto "${short[@]}" "${@:2}") |
    tee "$work/log" | tail -n 3
  grep -q "^fused backend" "$work/log"
  "$python" -I -c "import sys, _runner_native as m; assert m.__file__.startswith(sys.prefix)"
}

echo "== a wheel built from the sdist, outside the checkout"
"$python" -m pip install --quiet build
"$python" -m build --outdir "$work/dist" "$work/checkout" >"$work/log" 2>&1 || { cat "$work/log"; exit 1; }
install "$work"/dist/*.whl
train_in "$work/elsewhere"
(cd "$work/elsewhere" && "$python" -m runner new-env mine >/dev/null)
RUNNER_CACHE="$work/cache" train_in "$work/elsewhere" env=cpp env.source=mine.hpp
(cd "$work/elsewhere" && "$python" -m runner sweep=control sweep.trials=2 sweep.finalists=0 \
  sweep.workers=1 "sweep.fixed=[total_steps]" "${short[@]}") | tail -n 1
(cd "$work/elsewhere" && "$python" -c "from runner.extension import INCLUDE as i
assert (i / 'gpu/envs.hpp').exists() and (i / 'envs/breakout.hpp').exists()")

echo "== the same, inside the checkout, whose source folder has no compiled module"
train_in "$work/checkout"
[ "${1:-}" = --all ] || exit 0

echo "== pip install git+file://..., outside the checkout"
install "git+file://$work/checkout"
train_in "$work/elsewhere"

echo "== pip install ., inside the checkout"
(cd "$work/checkout" && install .)
train_in "$work/checkout"
