"""Steps that stay on a GPU: kernels for what torch is slow at, and graphs of all the rest."""
