"""Scoring of separations against reference stems, synthetic examples, and diagnostics."""
