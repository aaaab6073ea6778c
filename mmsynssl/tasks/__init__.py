"""Downstream tasks, built on mmpretrain, mmsegmentation and mmdetection.

Those libraries take seconds to import, so the registries load these
subpackages only when a config names a class that is not found elsewhere.
"""
