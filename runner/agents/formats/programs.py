"""Exports a policy with torch.export or as ONNX, for any network and any number of envs."""

import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr

import torch
from torch.export import Dim, ExportedProgram

from runner import __version__
from runner.agents.formats.greedy import Greedy
from runner.errors import InputError
from runner.policies.policy import Policy

OPSET = 20
_EXAMPLE_ENVS = 2  # torch treats an axis of length 1 as fixed
_LONGEST_REASON = 300


@contextmanager
def _exporting(policy: Policy, what: str) -> Iterator[None]:
    """Silences torch's exporters, and turns their failures into one short error."""
    disabled = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(), redirect_stderr(io.StringIO()):
            warnings.simplefilter("ignore")
            yield
    except Exception as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        reason = " ".join(str(cause).strip().split("\n\n")[0].split())[:_LONGEST_REASON]
        raise InputError(
            f"{type(policy.network).__name__} cannot be exported {what}. Its `forward` must not "
            f"branch on a tensor's values, nor use len(x) for x.shape[0]. Torch says: {reason}"
        ) from error
    finally:
        logging.disable(disabled)


def _traced(greedy: Greedy) -> ExportedProgram:
    examples = tuple(torch.ones(_EXAMPLE_ENVS, *p.shape, dtype=p.dtype) for p in greedy.inputs)
    shapes = ({0: Dim("batch")},) * len(examples)
    with torch.no_grad():
        return torch.export.export(greedy.eval(), examples, dynamic_shapes=(shapes,))


def archive(policy: Policy) -> bytes:
    """Returns a file for `torch.export.load`."""
    with _exporting(policy, "as a torch program"):
        program = _traced(Greedy(policy))
        program.example_inputs = None  # they would be stored as a pickle
        for module in program.graph_module.modules():
            for node in module.graph.nodes if isinstance(module, torch.fx.GraphModule) else ():
                node.meta.pop("stack_trace", None)  # it has this machine's paths
        torch.export.save(program, content := io.BytesIO())
    return content.getvalue()


def onnx(policy: Policy) -> bytes:
    from onnxscript import ir

    greedy = Greedy(policy)
    with _exporting(policy, "to ONNX"):
        program = torch.onnx.export(
            _traced(greedy),
            input_names=[port.name for port in greedy.inputs],
            output_names=greedy.outputs,
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
        assert program is not None
        graph = program.model.graph
        for value in (*graph.inputs, *graph.outputs):
            assert value.shape is not None
            value.shape = ir.Shape(["batch", *value.shape[1:]])
        graph.metadata_props.clear()
        for node in graph.all_nodes():
            node.metadata_props.clear()  # with this machine's paths
        program.model.metadata_props["runner_version"] = __version__
        content: bytes = program.model_proto.SerializeToString()
    return content
