nonlinear_imagenet = dict(
    config='../classification/nonlinear_imagenet.py',
    images=50_000,
    scores={'top1/conv4': 46.5, 'top1/conv5': 33.9, r'top1/\w+': None},
)
