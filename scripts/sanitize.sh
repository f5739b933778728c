#!/usr/bin/env bash
# Runs the native code's tests under ASan and UBSan, and the thread pool's under TSan (Linux, GCC).
# `make sanitize` calls it with the venv on the PATH.
# With --updates it runs whole training updates under TSan instead.
set -euo pipefail
build=${1:-build}
configure() { cmake -S . -B "$build/$1" -G Ninja -DRUNNER_WERROR=ON "${@:2}" >/dev/null; }

# Runs the Python code on standard input with the module of a build, and not the installed one.
with_module() {
  python -c "import importlib.machinery, importlib.util, sys
spec = importlib.machinery.PathFinder.find_spec('_runner_native', [sys.argv[1]])
sys.modules[spec.name] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules[spec.name])
exec(sys.stdin.read())" "$build/$1"
}
module=(-DPython_EXECUTABLE="$(command -v python)" -Dpybind11_DIR="$(python -m pybind11 --cmakedir)")

if [ "${2:-}" = --updates ]; then
  configure updates -DRUNNER_SANITIZE=thread "${module[@]}"
  cmake --build "$build/updates"
  export -f with_module && export build
  # Torch is not built with TSan, so only the accesses of runner's own code count.
  OMP_NUM_THREADS=1 TSAN_OPTIONS=ignore_noninstrumented_modules=1:halt_on_error=1 \
    setarch -R bash -c 'LD_PRELOAD=$(c++ -print-file-name=libtsan.so) with_module updates' <<'PYTHON'
import tempfile

import runner

replay = "algo.learning_starts=256 algo.minibatch_size=512 algo.updates_per_step=0.004"
for words in (
    "env=breakout policy.scaling.kind=running algo.normalise_rewards=true",
    "env=breakout policy=mingru algo.minibatch_size=1024 overlap=true",
    "env=connect4_duel",
    f"env=cartpole algo=rainbow algo.horizon=4 {replay}",
    f"env=pendulum algo=sac algo.horizon=4 overlap=true {replay}",
):
    small = "env.num_envs=256 algo.horizon=8 total_steps=4096 eval.episodes=0 log.curve=false"
    with tempfile.TemporaryDirectory() as folder:
        fixed = f"threads=4 backend=fused log.console=quiet hydra.run.dir={folder}"
        runner.train(*small.split(), *words.split(), *fixed.split())
    print("no race:", words, flush=True)
PYTHON
  exit
fi

configure tsan -DRUNNER_SANITIZE=thread -DRUNNER_MODULE=OFF -DRUNNER_CHECKS=ON
cmake --build "$build/tsan" --target check_pool
# Older TSan runtimes fail under the address randomisation of newer kernels.
if setarch -R true 2>/dev/null; then setarch -R "$build/tsan/check_pool"; else "$build/tsan/check_pool"; fi

configure asan -DRUNNER_SANITIZE=address,undefined "${module[@]}"
cmake --build "$build/asan"
# Little is inlined in this build, so it shows any function that a SIMD unit shares with other code.
if nm -C "$build"/asan/CMakeFiles/simd_*.dir/native/kernels/simd/*.o | grep ' W '; then
  echo "error: the linker may use these wide functions on a narrower CPU; make them static" >&2
  exit 1
fi
# Python is not built with ASan, so its runtime must be loaded first, and libstdc++ with it for
# exceptions to work. Python itself frees little at exit, which would count as leaks.
LD_PRELOAD="$(c++ -print-file-name=libasan.so) $(c++ -print-file-name=libstdc++.so)" \
  ASAN_OPTIONS=detect_leaks=0:malloc_context_size=0:quarantine_size_mb=32 OMP_NUM_THREADS=1 with_module asan <<'PYTHON'
import pytest

# The tests that call the kernels and envs directly. Whole runs add minutes and no new accesses.
paths = ["tests/native", "tests/envs", "tests/backends", "tests/optim", "tests/replay"]
paths += [f"tests/algos/test_{name}.py" for name in ("gae", "minibatches", "rewards")]
paths += ["tests/engine/test_operations.py::test_random_networks_and_losses_match_autograd"]
left_out = "torch or test_checks or test_patterns or test_overlap"
left_out += " or gpu or tensors or test_python_envs or note"
left_out += " or test_classes or test_metrics or test_habits or test_action_spaces or test_masks"
left_out += " or test_observations or same_bits or a_whole_game"
left_out += " or (large_shapes and lstm) or (test_minatar and not a_long_episode)"
left_out += " or test_examples or test_quadrotor or test_warehouse or lqr"
wanted = f"not ({left_out})"
options = ["-m", "not slow and not long", "-k", wanted, "--hypothesis-profile=few"]
sys.exit(pytest.main(["-q", "--capture=sys", *options, *paths]))
PYTHON
