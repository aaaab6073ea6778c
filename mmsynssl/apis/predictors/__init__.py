"""Preprocessing, execution and decoding for each type of model.

The submodules that need a task library are imported on demand.
"""
