"""Geometric and color transforms of views."""
