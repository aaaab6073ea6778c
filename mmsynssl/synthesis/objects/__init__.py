"""Scenes and views that are centered on the meshes of a user."""
