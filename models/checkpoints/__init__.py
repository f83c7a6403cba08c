"""Public BS- and Mel-Band RoFormer checkpoints: reading, converting and downloading them."""
