"""Exports a policy for use without runner: as ONNX, as a torch.export program, or as C."""
