"""The entropy criterion of ID3 and C4.5. ``criterion`` has the class; the rest are its kernels."""
