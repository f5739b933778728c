"""Runs each kind of export by its own runtime, as a function from named arrays to actions."""

import ctypes
import re
import shutil
import subprocess

import numpy as np
import pytest
import torch

STRICT = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Wshadow", "-Wconversion", "-Werror"]


def compile_c(*arguments):
    if not shutil.which("cc"):
        pytest.skip("needs cc")
    done = subprocess.run(["cc", *STRICT, *arguments, "-lm"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


class InC:
    def __init__(self, path):
        compile_c("-shared", "-fPIC", path, "-o", path.with_suffix(".so"))
        self._act = ctypes.CDLL(str(path.with_suffix(".so"))).policy_act
        text = path.read_text()
        sizes = dict(re.findall(r"#define POLICY_(STATE|ACTION)_SIZE (\d+)", text))
        self.state_size, self._parts = int(sizes.get("STATE", 0)), int(sizes["ACTION"])
        self._dtype = np.intc if "int *action" in text else np.float32

    def __call__(self, inputs, state):
        arrays = [x.astype(np.intc if x.dtype == np.int64 else x.dtype) for x in inputs.values()]
        actions = np.zeros((len(state), self._parts), self._dtype)
        for env in range(len(state)):
            given = [*arrays, *[state] * bool(self.state_size), actions]
            self._act(*(ctypes.c_void_p(array[env:].ctypes.data) for array in given))
        return actions


class InOnnxRuntime:
    def __init__(self, path):
        onnxruntime = pytest.importorskip("onnxruntime")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(str(path), options)
        shapes = {given.name: given.shape for given in self._session.get_inputs()}
        self.state_size = shapes.get("state", [0])[-1]

    def __call__(self, inputs, state):
        if not self.state_size:
            return self._session.run(["action"], inputs)[0]
        actions, state[...] = self._session.run(["action", "next_state"], inputs | {"state": state})
        return actions


class InTorch:
    def __init__(self, path):
        program = torch.export.load(path)
        self._module = program.module()
        last = [node for node in program.graph.nodes if node.op == "placeholder"][-1]
        recurrent = len(program.graph_signature.user_outputs) == 2
        self.state_size = last.meta["val"].shape[1] if recurrent else 0

    def __call__(self, inputs, state):
        tensors = [torch.from_numpy(array) for array in inputs.values()]
        with torch.no_grad():
            if not self.state_size:
                return self._module(*tensors).numpy()
            actions, after = self._module(*tensors, torch.from_numpy(state))
        state[...] = after.numpy()
        return actions.numpy()


def run_export(path):
    return {".c": InC, ".onnx": InOnnxRuntime, ".pt2": InTorch}[path.suffix](path)
