"""Procedural 3D models of the built-in object categories."""
