# ONNX export and import.
