# docs/model_zoo.md gives the method and the hardware of each result.
# All start from the weights of configs/synssl/alexnet_small.py.
Collections:
  - Name: SynSSL transfer
    Metadata:
      Architecture: [AlexNet, ResNet]
    Paper:
      Title: Contrastive Self-supervised Representation Learning Using Synthetic Data
      URL: https://doi.org/10.1007/s11633-021-1297-9
    README: configs/benchmarks/README.md

Models:
  - Name: linear_imagenet
    In Collection: SynSSL transfer
    Config: configs/benchmarks/classification/linear_imagenet.py
    Results: null
  - Name: linear_places205
    In Collection: SynSSL transfer
    Config: configs/benchmarks/classification/linear_places205.py
    Results: null
  - Name: linear_places365
    In Collection: SynSSL transfer
    Config: configs/benchmarks/classification/linear_places365.py
    Results: null
  - Name: nonlinear_imagenet
    In Collection: SynSSL transfer
    Config: configs/benchmarks/classification/nonlinear_imagenet.py
    Results: null
  - Name: voc07
    In Collection: SynSSL transfer
    Config: configs/benchmarks/classification/voc07.py
    Results: null
  - Name: fast_rcnn_alexnet_voc07
    In Collection: SynSSL transfer
    Config: configs/benchmarks/detection/fast_rcnn_alexnet_voc07.py
    Results: null
  - Name: faster_rcnn_resnet18_voc07
    In Collection: SynSSL transfer
    Config: configs/benchmarks/detection/faster_rcnn_resnet18_voc07.py
    Results: null
  - Name: linear_imagenette
    In Collection: SynSSL transfer
    Config: configs/benchmarks/mini/linear_imagenette.py
    Results:
      - Task: Linear Probing
        Dataset: Imagenette (128 px subset)
        Metrics:
          Top 1 Accuracy (conv1): 50.6
          Top 1 Accuracy (conv2): 59.4
          Top 1 Accuracy (conv3): 61.0
          Top 1 Accuracy (conv4): 58.2
          Top 1 Accuracy (conv5): 57.4
  - Name: linear_scene15
    In Collection: SynSSL transfer
    Config: configs/benchmarks/mini/linear_scene15.py
    Results:
      - Task: Linear Probing
        Dataset: Scene-15 (128 px)
        Metrics:
          Top 1 Accuracy (conv1): 49.4
          Top 1 Accuracy (conv2): 62.2
          Top 1 Accuracy (conv3): 64.7
          Top 1 Accuracy (conv4): 63.1
          Top 1 Accuracy (conv5): 58.6
  - Name: nonlinear_imagenette
    In Collection: SynSSL transfer
    Config: configs/benchmarks/mini/nonlinear_imagenette.py
    Results:
      - Task: Non-linear Probing
        Dataset: Imagenette (128 px subset)
        Metrics:
          Top 1 Accuracy (conv4): 59.5
          Top 1 Accuracy (conv5): 56.2
  - Name: nyuv2_normals
    In Collection: SynSSL transfer
    Config: configs/benchmarks/mini/nyuv2_normals.py
    Results:
      - Task: Surface Normal Estimation
        Dataset: NYUv2 (168 x 128)
        Metrics:
          Mean Angle Error: 30.8
          Median Angle Error: 26.5
  - Name: nyuv2_segmentation
    In Collection: SynSSL transfer
    Config: configs/benchmarks/mini/nyuv2_segmentation.py
    Results:
      - Task: Semantic Segmentation
        Dataset: NYUv2 (168 x 128)
        Metrics:
          mIoU: 14.9
  - Name: voc_classification
    In Collection: SynSSL transfer
    Config: configs/benchmarks/mini/voc_classification.py
    Results:
      - Task: Multi-Label Classification
        Dataset: PASCAL VOC 2012 (subset)
        Metrics:
          mAP: 15.9
  - Name: voc_detection
    In Collection: SynSSL transfer
    Config: configs/benchmarks/mini/voc_detection.py
    Results:
      - Task: Object Detection
        Dataset: PASCAL VOC 2012 (subset)
        Metrics:
          mAP: 1.3
  - Name: fcn_alexnet_nyuv2
    In Collection: SynSSL transfer
    Config: configs/benchmarks/normals/fcn_alexnet_nyuv2.py
    Results: null
  - Name: fcn_whole_nyuv2
    In Collection: SynSSL transfer
    Config: configs/benchmarks/normals/fcn_whole_nyuv2.py
    Results: null
  - Name: pyramid_nyuv2
    In Collection: SynSSL transfer
    Config: configs/benchmarks/depth/pyramid_nyuv2.py
    Results: null
  - Name: pyramid_rgbd
    In Collection: SynSSL transfer
    Config: configs/benchmarks/depth/pyramid_rgbd.py
    Results: null
  - Name: fcn_alexnet_voc
    In Collection: SynSSL transfer
    Config: configs/benchmarks/segmentation/fcn_alexnet_voc.py
    Results: null
