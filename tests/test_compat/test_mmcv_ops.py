"""The stub for the compiled operators of mmcv."""

import sys

import pytest
import torch

from mmsynssl.compat import mmcv_ops
from mmsynssl.utils import UserError

BOXES = [[0.0, 0, 10, 10], [0, 0, 10, 5], [20, 20, 30, 30]]


def test_nms_with_and_without_offset():
    from mmcv.ops import nms

    boxes, scores = torch.tensor(BOXES), torch.tensor([0.9, 0.8, 0.7])
    # The first two overlap by 50/100, or by 66/121 counting both ends.
    assert nms(boxes, scores, 0.52)[1].tolist() == [0, 1, 2]
    assert nms(boxes, scores, 0.52, offset=1)[1].tolist() == [0, 2]


def test_roi_operators_on_linear_ramp():
    from mmcv.ops import RoIAlign, RoIPool

    ramp = torch.arange(8.0).expand(1, 1, 8, 8).clone().requires_grad_()
    rois = torch.tensor([[0.0, 2, 2, 6, 6]])
    aligned = RoIAlign((1, 2))(ramp, rois)
    assert aligned.flatten().tolist() == pytest.approx([2.5, 4.5])
    pooled = RoIPool(1)(ramp, rois)
    assert pooled.item() == 6
    (aligned.sum() + pooled.sum()).backward()
    assert ramp.grad.sum().item() == pytest.approx(3)


def test_unsupported_operator_is_named():
    from mmcv.ops import soft_nms

    with pytest.raises(UserError, match='softnms needs compiled mmcv'):
        soft_nms(torch.tensor(BOXES), torch.ones(3))


@pytest.mark.parametrize(
    'name, content, reason',
    [
        ('_ext.so', 'not a shared library', 'file too short'),
        ('_ext.py', 'raise OSError("no libcudart")', 'no libcudart'),
        ('_ext.py', '', None),
    ],
)
def test_installed_extension_is_replaced_only_if_it_fails_to_load(
    tmp_path, monkeypatch, name, content, reason
):
    import mmcv

    (tmp_path / name).write_text(content)
    monkeypatch.setattr(mmcv, '__path__', [str(tmp_path)])
    monkeypatch.delattr(mmcv, '_ext')
    monkeypatch.delitem(sys.modules, 'mmcv._ext')
    mmcv_ops.install_extension_stub(mmcv)
    if reason is None:
        assert mmcv._ext.__file__ == str(tmp_path / name)
        assert mmcv_ops.get_extension_error() is None
        return
    assert reason in mmcv_ops.get_extension_error()
    boxes, scores = torch.tensor(BOXES), torch.tensor([0.9, 0.8, 0.7])
    assert mmcv._ext.nms(boxes, scores, 0.4, 0).tolist() == [0, 2]
    with pytest.raises(UserError, match=f'softnms.*rebuild.*{reason}'):
        mmcv._ext.softnms()
