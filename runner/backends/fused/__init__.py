"""The steps as C++ kernels on torch's tensors. Each is checked against torch before use."""
