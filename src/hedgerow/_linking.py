"""Spares Numba the steps of compiling that our kernels do not need. They are most of its time.

That uses Numba's internals, so it is done only with the releases that it was tested on. With any
other, compiling is just slower.
"""

from collections import Counter
from functools import cached_property
from itertools import chain
from typing import Any

import numba

_TESTED = ((0, 68),)


def compiler_options() -> tuple[dict[str, Any], dict[str, Any]]:
    """For kernels, and for their helpers."""
    if numba.version_info.short not in _TESTED:
        return {}, {}
    from numba.core.codegen import JITCodeLibrary
    from numba.core.compiler import Compiler, Flags

    steps = _lean_steps()

    class OptimisedOnce(JITCodeLibrary):
        """Numba's two earlier rounds serve reference counting, which kernels do without."""

        def _optimize_functions(self, module: Any) -> None:
            module.data_layout = self._codegen._data_layout

        def _optimize_final_module(self) -> None:
            passes, builder = self._codegen._module_pass_manager()
            passes.run(self._final_module, builder)

    class LinkOnly(OptimisedOnce):
        """Numba would optimise and assemble a helper alone, and then again in each caller."""

        def _optimize_final_module(self) -> None:
            self._finalized = True
            self._get_module_for_linking()  # takes the copy that callers link
            for function in self._final_module.functions:
                if not function.is_declaration:
                    function.linkage = "available_externally"  # so that none is assembled

    class SettledFlags(Flags):
        """Numba would list all options afresh whenever it looks an operator up."""

        @cached_property
        def _listed(self) -> dict[str, Any]:
            return super().values()

        def values(self) -> dict[str, Any]:
            return self._listed

    def into(kind: type[JITCodeLibrary]) -> dict[str, Any]:
        class Pipeline(Compiler):
            def __init__(self, typing: Any, target: Any, _library: Any, *rest: Any) -> None:
                library = kind(target.codegen(), "hedgerow")
                library.enable_object_caching()
                super().__init__(typing, target, library, *rest)
                self.state.flags = SettledFlags(self.state.flags)

            def define_pipelines(self) -> list[Any]:
                (manager,) = super().define_pipelines()
                manager.passes = [
                    (steps.get(step, step), title)
                    for step, title in manager.passes
                    if steps.get(step, step)
                ]
                manager.finalize()
                return [manager]

        return {"pipeline_class": Pipeline, "no_rewrites": True}

    return into(OptimisedOnce), into(LinkOnly)


def _lean_steps() -> dict[type, type | None]:
    """Passes of Numba's compiler, and what replaces each."""
    from numba.core import ir, typed_passes, untyped_passes
    from numba.core.analysis import must_use_alloca
    from numba.core.compiler_machinery import register_pass
    from numba.core.lowering import Lower

    class InRegisters(Lower):
        """Numba would copy a whole tuple of arrays from the stack at each use of one field."""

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
    class Lowering(typed_passes.NativeLowering):
        _name, lowering_class = "hedgerow_lowering", InRegisters

    return {
        untyped_passes.InlineClosureLikes: None,  # kernels have no closures
        typed_passes.IRLegalization: None,  # marks where references end
        typed_passes.NativeLowering: Lowering,
    }
