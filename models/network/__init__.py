"""The RoFormer family: one trunk, and the band-split network around it.

`config`, `layout` and `forward` define the networks without PyTorch. The other modules make them trainable.
"""
