"""She & Xu's step as a plain float32 loop, on one batch in memory."""

import argparse
import itertools

import networks
import torch
import torch.nn.functional as F
from torch import Tensor, nn


def build_decoder(
    channels: int, hidden_channels: int, out_channels: int
) -> nn.Sequential:
    """Build a decoder that upsamples a size of 13 to 227."""
    return nn.Sequential(
        *networks.build_block(
            nn.ConvTranspose2d(channels, hidden_channels, 3, 2)
        ),
        *networks.build_block(
            nn.ConvTranspose2d(hidden_channels, hidden_channels, 3, 2)
        ),
        *networks.build_block(
            nn.ConvTranspose2d(hidden_channels, hidden_channels, 5, 2)
        ),
        nn.ConvTranspose2d(hidden_channels, out_channels, 3, 2),
    )


def build_discriminator(channels: int = 512) -> nn.Sequential:
    """Build a network with a logit for each window of conv5."""
    return nn.Sequential(
        nn.Conv2d(256, channels, 3, 2),
        nn.LeakyReLU(0.2, inplace=True),
        nn.Conv2d(channels, channels, 1),
        nn.LeakyReLU(0.2, inplace=True),
        nn.Conv2d(channels, 1, 1),
    )


class Model(nn.Module):
    """The encoder with its four tasks."""

    def __init__(
        self, top: int = 4096, embedding: int = 2048, hidden_channels: int = 64
    ) -> None:
        super().__init__()
        self.backbone = networks.build_alexnet()
        self.top = nn.Sequential(
            nn.MaxPool2d(3, 1, 1),
            *networks.build_block(
                nn.Conv2d(256, top, 6, padding=5, dilation=2)
            ),
            *networks.build_block(nn.Conv2d(top, top, 1)),
        )
        self.projection = networks.build_projection(top, embedding, embedding)
        self.depth, self.contour, self.normal = (
            build_decoder(top, hidden_channels, out_channels)
            for out_channels in (1, 1, 3)
        )

    def loss(
        self, conv5: Tensor, depth: Tensor, contour: Tensor, normal: Tensor
    ) -> Tensor:
        """Eq. 8 without its adversarial term, where every label is valid."""
        top = self.top(conv5)
        z = F.normalize(self.projection(top))
        indices = torch.arange(len(z), device=z.device)
        logits = (z @ z.T / 0.1).masked_fill(
            indices == indices[:, None], -torch.inf
        )
        contrastive_loss = F.cross_entropy(logits, indices ^ 1)

        error = (depth.log() - self.depth(top)[:, 0]).flatten(1)
        depth_loss = (error.square().mean(1) - error.mean(1) ** 2 / 2).mean()
        fraction = contour.mean((1, 2), keepdim=True)
        contour_loss = F.binary_cross_entropy_with_logits(
            self.contour(top)[:, 0],
            contour,
            pos_weight=(1 - fraction) / fraction,
        )
        normal_loss = -(F.normalize(self.normal(top)) * normal).sum(1).mean()
        physical = 5 * depth_loss + contour_loss + 10 * normal_loss
        return 0.7 * physical + 0.3 * contrastive_loss


def generate_batch(view_count: int) -> tuple[Tensor, ...]:
    """Generate random images, depth, contours and normals."""
    shape = view_count, 227, 227
    return (
        torch.randn(shape)[:, None].repeat(1, 3, 1, 1),
        1 + torch.rand(shape),
        (torch.rand(shape) < 0.1).float(),
        F.normalize(torch.randn(view_count, 3, 227, 227)),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in 'batch-size', 'interval':
        parser.add_argument(f'--{name}', type=int, required=True)
    args = parser.parse_args()
    device = 'cuda' if torch.cuda.is_available() else 'cpu'
    torch.backends.cudnn.benchmark = True
    model, discriminator = Model().to(device), build_discriminator().to(device)
    optimizer, discriminator_optimizer = (
        torch.optim.SGD(x.parameters(), lr, momentum=0.9, weight_decay=5e-4)
        for x, lr in ((model, 1e-2), (discriminator, 1e-3))
    )
    images, *targets = (
        x.to(device) for x in generate_batch(2 * args.batch_size)
    )
    real_images = generate_batch(args.batch_size)[0].to(device)

    for step in itertools.count(1):
        with torch.no_grad():
            real = model.backbone(real_images)
        conv5 = model.backbone(images)
        discriminator.requires_grad_(False)
        adversarial_loss = F.softplus(discriminator(conv5)).mean()
        loss = model.loss(conv5, *targets) + 0.05 * adversarial_loss
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

        discriminator.requires_grad_(True)
        discriminator_optimizer.zero_grad()
        synthetic_loss = F.softplus(-discriminator(conv5.detach())).mean()
        (synthetic_loss + F.softplus(discriminator(real)).mean()).backward()
        discriminator_optimizer.step()
        if step % args.interval == 0:
            print(f'step {step} loss {loss.item():.3f}', flush=True)


if __name__ == '__main__':
    main()
