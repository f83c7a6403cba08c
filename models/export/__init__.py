"""Writes a network as one ONNX file that the engine runs, and reads its weights back.

Only `bandsplit`, `model_file` and `trace`, which take or return modules, need PyTorch.
"""
