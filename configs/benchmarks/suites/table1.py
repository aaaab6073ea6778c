# `@1` is the protocol's learning rate. A metric without `@` is at the learning
# rate that scored best on held-out training images.
linear_imagenet = dict(
    config='../classification/linear_imagenet.py',
    images=50_000,
    scores={
        'top1/conv1@1': 17.2,
        'top1/conv2@1': 30.2,
        'top1/conv3@1': 34.2,
        'top1/conv4@1': 35.6,
        'top1/conv5@1': 31.5,
        r'top1/\w+': None,
    },
)
