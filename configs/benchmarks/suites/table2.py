# The paper says only "Places", but its baselines were scored on Places205.
linear_places205 = dict(
    config='../classification/linear_places205.py',
    images=20_500,
    scores={
        'top1/conv1@1': 21.6,
        'top1/conv2@1': 32.7,
        'top1/conv3@1': 37.5,
        'top1/conv4@1': 36.1,
        'top1/conv5@1': 34.5,
        r'top1/\w+': None,
    },
)
