"""PyTorch: networks, training, export and checkpoint import."""
