"""Spatial covariance models and Wiener filters, shared by the methods."""
