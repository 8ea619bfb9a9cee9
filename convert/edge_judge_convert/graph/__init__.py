"""Write a network and its plan as ONNX, once for the NPU and once for the CPU."""
