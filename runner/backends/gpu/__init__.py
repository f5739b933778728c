"""The steps on a GPU: kernels where torch is slow, and CUDA graphs for everything else."""
