"""The model registry, model metadata, ONNX Runtime sessions and chunked inference."""
