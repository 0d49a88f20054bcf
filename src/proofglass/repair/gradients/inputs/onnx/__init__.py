"""Reading and writing ONNX files of dense networks. It needs the `onnx` extra."""
