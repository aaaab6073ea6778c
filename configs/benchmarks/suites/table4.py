voc_classification = dict(
    config='../classification/voc07.py', images=4952, scores={'voc/mAP': 69.2}
)
voc_detection = dict(
    config='../detection/fast_rcnn_alexnet_voc07.py',
    networks=['AlexNet'],
    images=4952,
    files=[
        'train_dataloader.dataset.proposal_file',
        'test_dataloader.dataset.proposal_file',
    ],
    scores={'mAP': 53.9},
)
voc_segmentation = dict(
    config='../segmentation/fcn_alexnet_voc.py',
    networks=['AlexNet'],
    images=736,
    scores={'mIoU': 39.0},
)
voc_faster_rcnn = dict(
    config='../detection/faster_rcnn_resnet18_voc07.py',
    networks=['ResNet'],
    widths='model.neck.in_channels',
    scores={'mAP': None},
)
