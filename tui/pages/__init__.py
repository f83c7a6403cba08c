"""The five pages and their base classes."""
