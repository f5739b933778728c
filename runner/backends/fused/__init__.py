"""Each step as a C++ kernel on torch's own tensors, checked against the plain one before use."""
