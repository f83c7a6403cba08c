"""Forced alignment of guides to a recording. The entry point is `aligner.align_guides`."""
