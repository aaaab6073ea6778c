"""SimCLR on AlexNet with lightly, in channels-last and any native bf16."""

import argparse
import itertools

import networks
import torch
from lightly.data import LightlyDataset
from lightly.loss import NTXentLoss
from lightly.transforms import SimCLRTransform
from torch import nn
from torch.utils.data import DataLoader, RandomSampler


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--images', required=True)
    parser.add_argument('--bf16', action='store_true')
    for name in 'batch-size', 'workers', 'interval':
        parser.add_argument(f'--{name}', type=int, required=True)
    args = parser.parse_args()
    gpu = torch.cuda.is_available()
    device = 'cuda' if gpu else 'cpu'
    torch.backends.cudnn.benchmark = True

    model = nn.Sequential(
        networks.build_alexnet(), networks.build_projection(256, 2048, 128)
    ).to(device, memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(
        model.parameters(), 0.01, momentum=0.9, weight_decay=5e-4
    )
    criterion = NTXentLoss(temperature=0.1)
    dataset = LightlyDataset(args.images, transform=SimCLRTransform(227))
    loader = DataLoader(
        dataset,
        args.batch_size,
        sampler=RandomSampler(dataset, num_samples=10**9),
        num_workers=args.workers,
        pin_memory=gpu,
    )
    for step, (views, _, _) in zip(itertools.count(1), loader):
        images = torch.cat([x.to(device, non_blocking=True) for x in views])
        images = images.contiguous(memory_format=torch.channels_last)
        with torch.autocast(device, torch.bfloat16, enabled=args.bf16):
            loss = criterion(*model(images).chunk(2))
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        if step % args.interval == 0:
            print(f'step {step} loss {loss.item():.3f}', flush=True)


if __name__ == '__main__':
    main()
