"""Convolution algorithms for CPUs."""
