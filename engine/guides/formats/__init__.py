"""Parsers that convert guide files to guides, one module for each format, and their shared helpers."""
