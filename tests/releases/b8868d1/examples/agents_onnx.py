import numpy as np
import onnxruntime

session = onnxruntime.InferenceSession("RUN/policy.onnx")
print([(given.name, given.shape) for given in session.get_inputs()])
(actions,) = session.run(None, {"observation": np.zeros((8, 118), np.float32)})
