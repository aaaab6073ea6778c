"""Memory and start-up costs that must not grow with the dataset."""

import gc
import multiprocessing
import re
from pathlib import Path
from unittest import mock

import pytest

from mmsynssl.datasets import PhotoDataset
from mmsynssl.engine.dataloader import ResumableDataLoader


def read_private_megabytes():
    text = Path('/proc/self/smaps_rollup').read_text()
    return int(re.search(r'Private_Dirty: +(\d+)', text)[1]) / 1000


def measure_copied_megabytes(function):
    """Return the copy-on-write growth of a fork that calls ``function``."""

    def run_child():
        gc.disable()
        initial_megabytes = read_private_megabytes()
        function()
        results.put(read_private_megabytes() - initial_megabytes)

    results = multiprocessing.SimpleQueue()
    process = multiprocessing.get_context('fork').Process(target=run_child)
    process.start()
    process.join()
    assert process.exitcode == 0
    return results.get()


@pytest.mark.slow
def test_worker_does_not_copy_image_paths(tmp_path):
    names = [f'scene/{index:08d}.jpg' for index in range(1_000_000)]
    with mock.patch('mmsynssl.datasets.photos.find_images', lambda _: names):
        dataset = PhotoDataset(tmp_path)
    indices = range(0, len(names), 40)  # at least one on each memory page

    def measure_access(get_path):
        return measure_copied_megabytes(lambda: all(map(get_path, indices)))

    assert measure_access(names.__getitem__) > 50
    assert measure_access(dataset.get_path) < 15


def test_resumed_dataloader_reads_no_earlier_sample():
    class CountingDataset(list):
        read_count = 0

        def __getitem__(self, index):
            CountingDataset.read_count += 1
            return index

    sampler = dict(type='mmsynssl.WholeBatchSampler')
    config = dict(dataset=CountingDataset(range(1000)), sampler=sampler)
    dataloader = ResumableDataLoader(dict(config, batch_size=4), seed=0)
    assert len(next(dataloader.iterate_batches(400_000, 400_001))) == 4
    assert CountingDataset.read_count == 4
