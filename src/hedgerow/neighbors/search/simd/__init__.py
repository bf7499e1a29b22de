"""Inner loops written in LLVM's vector types, where Numba would not vectorise them well."""
