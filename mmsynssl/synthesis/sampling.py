"""Random sampling that scene, object and texture generation share."""

from collections.abc import Sequence
from typing import TypeVar

from numpy.random import Generator, SeedSequence, default_rng

T = TypeVar('T')


def create_scene_rng(seed: int, index: int, stream: int) -> Generator:
    """Create one of the independent random streams of a scene.

    Args:
        seed: Random seed of the dataset.
        index: Index of the scene.
        stream: Index of the stream within the scene.

    Returns:
        A generator that depends only on the arguments.
    """
    return default_rng(SeedSequence(seed, spawn_key=(index, stream)))


def sample_choice(rng: Generator, options: Sequence[T]) -> T:
    """Sample one element uniformly, without converting it to an array.

    Args:
        rng: Random number generator.
        options: Non-empty sequence of any element type.

    Returns:
        One element of ``options``.
    """
    return options[int(rng.integers(len(options)))]
