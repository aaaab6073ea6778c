import pytest
from torch import tensor

from mmsynssl.evaluation import PretextMetric


def test_errors_are_pooled_over_valid_pixels():
    def build_sample(depth, normals, contour, embedding):
        normals = tensor(normals).T.reshape(1, 3, 1, 2)
        facing = tensor([0.0, 0, -1]).view(1, 3, 1, 1).expand(1, 3, 1, 2)
        return dict(
            pred=dict(
                depth=tensor([[[2.0, 2.0]]]),
                normal=facing,
                contour=tensor([[[0.9, 0.1]]]),
                embedding=tensor(embedding),
            ),
            gt=dict(
                depth=tensor([[depth]]),
                normal=normals,
                contour=tensor([[contour]]),
            ),
        )

    metric = PretextMetric()
    metric.process(
        None,
        [
            build_sample(
                [1, 2.0], [[0, 0, -1.0], [1, 0, 0]], [1, 1], [[1.0, 0], [2, 1]]
            ),
            build_sample(
                [4, 0.0], [[0, 0, -1.0], [0, 0, 0]], [0, 0], [[1.0, 1], [0, 1]]
            ),
        ],
    )
    assert metric.evaluate(2) == pytest.approx(
        {
            'depth/abs_rel': (1 + 0 + 0.5) / 3,
            'depth/within_25_percent': 100 / 3,
            'normal/mean_angle': 30,
            'normal/within_30': 200 / 3,
            'contour/missed': 50,
            'contour/false_alarms': 50,
            'retrieval/top1': 50,
        }
    )
