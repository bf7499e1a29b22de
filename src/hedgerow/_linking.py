"""Spares Numba the steps of compiling that our kernels do not need. They are most of its time.

That uses Numba's internals, so it is done only with the releases that it was tested on. With any
other, compiling is just slower.
"""

from typing import Any

import numba

_TESTED = ((0, 68),)


def compiler_options() -> tuple[dict[str, Any], dict[str, Any]]:
    """For kernels, and for their helpers."""
    if numba.version_info.short not in _TESTED:
        return {}, {}
    from numba.core.codegen import JITCodeLibrary
    from numba.core.compiler import Compiler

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

    def into(kind: type[JITCodeLibrary]) -> dict[str, Any]:
        class Pipeline(Compiler):
            def __init__(self, typing: Any, target: Any, _library: Any, *rest: Any) -> None:
                library = kind(target.codegen(), "hedgerow")
                library.enable_object_caching()
                super().__init__(typing, target, library, *rest)

        return {"pipeline_class": Pipeline}

    return into(OptimisedOnce), into(LinkOnly)
