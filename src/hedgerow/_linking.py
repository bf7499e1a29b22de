"""Keeps Numba from making machine code for helpers, which only ever run inside a kernel.

Numba would optimise and assemble each helper alone, and then again inside each of its callers.
That is most of the time that compiling takes. Skipping it uses Numba's internals, so it is done
only with the releases that it was tested on. With any other, compiling is just slower.
"""

from typing import Any

import numba

_TESTED = ((0, 68),)


def helper_options() -> dict[str, Any]:
    if numba.version_info.short not in _TESTED:
        return {}
    from numba.core.codegen import JITCodeLibrary
    from numba.core.compiler import Compiler

    class LinkOnly(JITCodeLibrary):
        def _optimize_functions(self, module: Any) -> None:
            module.data_layout = self._codegen._data_layout

        def _optimize_final_module(self) -> None:
            self._finalized = True
            self._get_module_for_linking()  # takes the copy that callers link
            for function in self._final_module.functions:
                if not function.is_declaration:
                    function.linkage = "available_externally"  # so that none is assembled

    class HelperCompiler(Compiler):
        def __init__(self, typing: Any, target: Any, _library: Any, *rest: Any) -> None:
            super().__init__(typing, target, LinkOnly(target.codegen(), "helper"), *rest)

    return {"pipeline_class": HelperCompiler}
