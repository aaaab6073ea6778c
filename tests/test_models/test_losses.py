"""Each loss against a value in closed form."""

from math import e, log, radians

import pytest
import torch
from torch import tensor

from mmsynssl.models import losses


def test_contrastive_loss_matches_closed_form():
    # Directions at 0, 90, 180 and 180 degrees, whatever their lengths.
    embeddings = tensor([[2.0, 0], [0, 3], [-1, 0], [-5, 0]])
    anchors = [
        -log(1 / (1 + 2 * e**-2)),
        -log(1 / 3),
        *[-log(e**2 / (e**2 + 1 + e**-2))] * 2,
    ]
    loss = losses.contrastive_loss(embeddings, temperature=0.5)
    assert loss.item() == pytest.approx(sum(anchors) / 4)


def test_depth_masks_holes_and_averages_over_images():
    depth = tensor([[[e, e**3, 0]], [[1.0, 1, 1]], [[0, 0, 0]]])
    prediction = tensor([[[0.0, 0, 9]], [[2, 2, 2]], [[1, 1, 1]]])
    prediction.requires_grad_()
    loss = losses.depth_loss(prediction, depth)
    first, second = (1 + 9) / 2 - 2**2 / 2, 4 - 4 / 2
    assert loss.item() == pytest.approx((first + second + 0) / 3)
    loss.backward()
    assert not prediction.grad[depth == 0].any()


def test_contour_weighs_edges_by_their_fraction_of_each_image():
    contour = tensor([[[1, 0, 0, 0]], [[0, 0, 0, 0]]])
    logits = torch.full((2, 1, 4), log(3))  # a probability of 3/4
    first = (3 * -log(3 / 4) + 3 * -log(1 / 4)) / 4
    expected = (first - log(1 / 4)) / 2
    assert losses.contour_loss(logits, contour).item() == pytest.approx(
        expected
    )


def test_normal_loss_normalizes_and_masks():
    prediction = tensor([[0.0, 0, -5], [3, 0, -4], [1, 1, 1]])
    normal = tensor([[0.0, 0, -1], [0, 0, -1], [0, 0, 0]])
    maps = (x.T.reshape(1, 3, 1, 3) for x in (prediction, normal))
    assert losses.normal_loss(*maps).item() == pytest.approx(-(1 + 0.8) / 2)


def test_adversarial_terms():
    synthetic, real = tensor([log(3), 0]), tensor([-log(4)])  # 3/4, 1/2; 1/5
    assert losses.discriminator_loss(synthetic, real).item() == pytest.approx(
        -(log(3 / 4) + log(1 / 2)) / 2 - log(4 / 5)
    )
    assert losses.adversarial_loss(synthetic).item() == pytest.approx(
        -(log(1 / 4) + log(1 / 2)) / 2
    )


@pytest.mark.parametrize('dtype', [torch.float16, torch.bfloat16])
def test_losses_run_in_float32_under_autocast(dtype):
    torch.manual_seed(0)
    embeddings = torch.randn(8, 4).to(dtype)
    embeddings[0] = 0
    expected = losses.contrastive_loss(embeddings.float(), 0.01)
    with torch.autocast('cpu', dtype):
        assert losses.contrastive_loss(embeddings, 0.01) == expected
        zeros = torch.zeros(1, 3, 2, 2, dtype=dtype)
        assert losses.normal_loss(zeros, torch.ones_like(zeros)) == 0


def test_classes_are_scored_by_the_cell_that_they_lie_in():
    logits = torch.tensor([[0.1, 0.6, 0.3], [0.2, 0.3, 0.5]]).log()
    classes = torch.tensor([[[1, 1, 0, 2], [2, 0, 1, 2]]], dtype=torch.uint8)
    expected = -log(0.6 * 0.6 * 0.5 * 0.3 * 0.3 * 0.5) / 6
    loss = losses.coarse_cross_entropy_loss(logits.T[None, :, None], classes)
    assert loss.item() == pytest.approx(expected)


def test_angular_loss_is_the_mean_angle_of_valid_pixels():
    predicted = torch.tensor([[2.0, 0, 2], [0, 3, 0], [1, 1, 1]])
    normal = torch.tensor([[0.0, 0, 1], [0, 0, 1], [0, 0, 0]])
    maps = (x.T[None, :, None] for x in (predicted, normal))
    error = losses.angular_normal_loss(*maps)
    assert error.item() == pytest.approx(radians(45 + 90) / 2)
