"""Numba's compiler, with three changes: assignments to attributes are checked, each exception
knows its line, and the innermost error of a failed compilation is kept."""

from types import CodeType
from typing import Any

from numba import extending, types
from numba.core import callconv, cgutils, compiler, compiler_machinery, cpu, ir, lowering
from numba.core.typed_passes import NativeLowering
from numba.core.untyped_passes import InlineClosureLikes
from numba.np import arrayobj

from runner.envs.classes.numba_objects import store
from runner.notices import say

# The error of each function whose latest compilation failed, innermost first. Numba's own lock
# keeps compilations apart.
FAILURES: dict[CodeType, Exception] = {}
ORIGIN = "a runner.Env"  # Numba names this as the place of an exception that leaves a callback


@compiler_machinery.register_pass(mutates_CFG=False, analysis_only=False)
class _CheckedAssignments(compiler_machinery.FunctionPass):  # type: ignore[misc]
    """Rewrites `owner.name = value` as `store(owner, "name", value)`."""

    _name = "runner_checked_assignments"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            body = []
            for statement in block.body:
                if not isinstance(statement, ir.SetAttr):
                    body.append(statement)
                    continue
                at = statement.loc
                function, name, result = (block.scope.redefine("$store", at) for _ in range(3))
                call = ir.Expr.call(function, [statement.target, name, statement.value], (), at)
                for value, target in (
                    (ir.Global("store", store, at), function),
                    (ir.Const(statement.attr, at), name),
                    (call, result),
                ):
                    body.append(ir.Assign(value, target, at))
                    state.func_ir._definitions[target.name].append(value)
            block.body = body
        return True


class _LocatedRaises(callconv.CPUCallConv):  # type: ignore[misc]
    """Numba gives a line to a `raise` statement, but not to a bad index or a division by zero."""

    def return_user_exc(
        self, builder: Any, exc: Any, exc_args: Any = None, loc: Any = None, func_name: Any = None
    ) -> None:
        if loc is None and builder is (lower := self.context.lower).builder:
            loc, func_name = lower.loc, lower.func_ir.func_id.func_name
        super().return_user_exc(builder, exc, exc_args, loc, func_name)


class _Context(cpu.CPUContext):  # type: ignore[misc]
    call_conv = property(_LocatedRaises)

    def __repr__(self) -> str:
        return ORIGIN


class _Lower(lowering.Lower):  # type: ignore[misc]
    def init(self) -> None:
        super().init()
        self.context.__class__, self.context.lower = _Context, self  # this context is a copy
        self.context.error_model = callconv.create_error_model("python", self.context)


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(NativeLowering):  # type: ignore[misc]
    _name = "runner_lowering"
    lowering_class = _Lower


class Pipeline(compiler.CompilerBase):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        passes = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(_CheckedAssignments, InlineClosureLikes)
        passes.passes = [(_Lowering if p is NativeLowering else p, t) for p, t in passes.passes]
        passes.finalize()
        return [passes]

    def compile_extra(self, function: Any) -> Any:
        # Numba may try a function with several types, so a failure need not be final.
        try:
            result = super().compile_extra(function)
        except Exception as error:
            FAILURES.setdefault(function.__code__, error)
            raise
        FAILURES.pop(function.__code__, None)
        return result


def _raise_other_shape(_: Any, source: Any, target: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        with builder.if_then(cgutils.true_bit):
            message = "the assigned array has another shape than its target"
            context.call_conv.return_user_exc(builder, ValueError, (message,))
        return context.get_dummy_value()

    return types.none(source, target), generate


class EntryPipeline(Pipeline):
    """Compiles the outermost function. It runs only if the cache does not have that."""

    def compile_extra(self, function: Any) -> Any:
        from unittest.mock import patch

        say(f"compiling {function.__doc__}", stderr=True)
        # Numba's own message formats both shapes, and that code takes seconds to compile.
        raising = extending.intrinsic(_raise_other_shape)
        with patch.object(arrayobj, "raise_with_shape_context", raising, create=True):
            return super().compile_extra(function)
