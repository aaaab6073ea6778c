"""Procedural generation of closed, furnished and lit rooms."""

from mmsynssl.synthesis.rooms.builder import build_scene

__all__ = ['build_scene']
