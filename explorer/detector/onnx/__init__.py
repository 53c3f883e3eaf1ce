"""The whole detector on a single message, as a folder that onnxruntime runs."""
