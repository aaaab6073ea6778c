# Every task on small data, in minutes each on a CPU.
_layers = {r'top1/\w+': None}

linear_imagenette = dict(config='../mini/linear_imagenette.py', scores=_layers)
linear_scene15 = dict(config='../mini/linear_scene15.py', scores=_layers)
nonlinear_imagenette = dict(
    config='../mini/nonlinear_imagenette.py', scores=_layers
)
voc_classification = dict(config='../mini/voc_classification.py')
voc_detection = dict(
    config='../mini/voc_detection.py',
    networks=['AlexNet'],
    scores={'mAP': None},
)
nyuv2_segmentation = dict(
    config='../mini/nyuv2_segmentation.py',
    networks=['AlexNet'],
    widths='model.decode_head.in_channels',
    scores={'mIoU': None},
)
nyuv2_normals = dict(
    config='../mini/nyuv2_normals.py',
    networks=['AlexNet'],
    scores={'[^+]*/(mean|median|within_30)': None},
)
