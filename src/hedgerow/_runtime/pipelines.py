"""Numba's compiler without the steps that our kernels do not need. They are most of its time.

This rests on Numba's internals, and on kernels having no reference counts and no closures.
Setting ``HEDGEROW_STOCK_NUMBA=1`` switches it off.
"""

from collections import Counter
from functools import cached_property
from itertools import chain
from typing import Any

import llvmlite.binding as llvm
from numba.core import config, ir, typed_passes, untyped_passes
from numba.core.analysis import must_use_alloca
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, Flags
from numba.core.compiler_machinery import register_pass
from numba.core.lowering import Lower

_WRAPPER = "_ZN7cpython"
"""The prefix of the name of the function that unpacks a kernel's Python arguments."""
_MANY_FUNCTIONS = 60
"""Loops are not unrolled in a kernel of this many functions.

There it takes a quarter of LLVM's time and gains nothing.
"""


class _OptimisedOnce(JITCodeLibrary):
    """A code library that is optimised once. Numba's two earlier rounds serve reference counts."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        functions = [each for each in self._final_module.functions if not each.is_declaration]
        for function in functions:
            _mark(function)
        options = llvm.create_pipeline_tuning_options(speed_level=int(config.OPT))
        options.loop_vectorization = bool(config.LOOP_VECTORIZE)
        options.slp_vectorization = bool(config.SLP_VECTORIZE)
        options.loop_unrolling = len(functions) < _MANY_FUNCTIONS
        builder = llvm.create_pass_builder(self._codegen._tm, options)
        builder.getModulePassManager().run(self._final_module, builder)


def _mark(function: Any) -> None:
    """Set an LLVM function's attributes, so that no code is optimised twice or in vain."""
    if function.linkage.name == "linkonce_odr":
        function.linkage = "internal"  # so that it is not passed the arrays that it never reads
    if "hedgerow" in function.name and b"alwaysinline" not in b" ".join(function.attributes):
        function.add_function_attribute("noinline")
        if function.name.startswith(_WRAPPER):
            function.add_function_attribute("optnone")


class _LinkOnly(_OptimisedOnce):
    """A helper's code library, which is optimised and assembled only as part of its callers."""

    def _optimize_final_module(self) -> None:
        self._finalized = True
        self._get_module_for_linking()  # takes the copy that callers link
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = "available_externally"  # so that none is assembled


class _InRegisters(Lower):
    """A lowering that keeps variables that are assigned once, on entry, in registers.

    Numba would copy a whole tuple of arrays from the stack at each use of one field.
    """

    def _find_singly_assigned_variable(self) -> None:
        super()._find_singly_assigned_variable()
        targets = {
            label: [step.target.name for step in block.find_insts(ir.Assign)]
            for label, block in self.blocks.items()
        }
        times = Counter(chain.from_iterable(targets.values()))
        at_entry = {name for name in targets[min(targets)] if times[name] == 1}
        self._singly_assigned_vars |= at_entry - must_use_alloca(self.blocks)


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):
    _name, lowering_class = "hedgerow_lowering", _InRegisters


class _SettledFlags(Flags):
    """Compiler flags that cache their values, which Numba lists at each lookup of an operator."""

    @cached_property
    def _listed(self) -> dict[str, Any]:
        return super().values()

    def values(self) -> dict[str, Any]:
        return self._listed


class KernelPipeline(Compiler):
    _library_type = _OptimisedOnce

    def __init__(self, typing: Any, target: Any, _library: Any, *rest: Any) -> None:
        library = self._library_type(target.codegen(), "hedgerow")
        library.enable_object_caching()
        super().__init__(typing, target, library, *rest)
        self.state.flags = _SettledFlags(self.state.flags)

    def define_pipelines(self) -> list[Any]:
        (manager,) = super().define_pipelines()
        manager.passes = [
            (_Lowering if step is typed_passes.NativeLowering else step, title)
            for step, title in manager.passes
            # Kernels have no closures, and IRLegalization only marks where references end.
            if step not in (untyped_passes.InlineClosureLikes, typed_passes.IRLegalization)
        ]
        manager.finalize()
        return [manager]


class HelperPipeline(KernelPipeline):
    _library_type = _LinkOnly
