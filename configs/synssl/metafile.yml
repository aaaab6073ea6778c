# docs/model_zoo.md gives the method and the hardware of each result.
Collections:
  - Name: SynSSL
    Metadata:
      Architecture: [AlexNet, ResNet]
    Paper:
      Title: Contrastive Self-supervised Representation Learning Using Synthetic Data
      URL: https://doi.org/10.1007/s11633-021-1297-9
    README: configs/synssl/README.md

Models:
  - Name: alexnet_15min
    In Collection: SynSSL
    Config: configs/synssl/alexnet_15min.py
    Results:
      - Task: Linear Probing
        Dataset: Imagenette (128 px subset)
        Metrics:
          Top 1 Accuracy (conv2): 68.5
          Top 1 Accuracy (conv3): 69.5
          Top 1 Accuracy (conv4): 69.8
          Top 1 Accuracy (conv5): 68.6
      - Task: Linear Probing
        Dataset: Scene-15 (128 px)
        Metrics:
          Top 1 Accuracy (conv2): 69.1
          Top 1 Accuracy (conv3): 71.5
          Top 1 Accuracy (conv4): 71.6
          Top 1 Accuracy (conv5): 71.1
  - Name: alexnet_1h
    In Collection: SynSSL
    Config: configs/synssl/alexnet_1h.py
    Results:
      - Task: Linear Probing
        Dataset: Imagenette (128 px subset)
        Metrics:
          Top 1 Accuracy (conv2): 69.7
          Top 1 Accuracy (conv3): 72.5
          Top 1 Accuracy (conv4): 72.9
          Top 1 Accuracy (conv5): 72.9
      - Task: Linear Probing
        Dataset: Scene-15 (128 px)
        Metrics:
          Top 1 Accuracy (conv2): 72.0
          Top 1 Accuracy (conv3): 74.3
          Top 1 Accuracy (conv4): 75.4
          Top 1 Accuracy (conv5): 73.5
  - Name: alexnet_quickstart
    In Collection: SynSSL
    Config: configs/synssl/alexnet_quickstart.py
    Results:
      - Task: Linear Probing
        Dataset: Imagenette (128 px subset)
        Metrics:
          Top 1 Accuracy (conv2): 65.2
          Top 1 Accuracy (conv3): 67.2
          Top 1 Accuracy (conv4): 66.4
          Top 1 Accuracy (conv5): 63.2
      - Task: Linear Probing
        Dataset: Scene-15 (128 px)
        Metrics:
          Top 1 Accuracy (conv2): 65.1
          Top 1 Accuracy (conv3): 69.0
          Top 1 Accuracy (conv4): 69.5
          Top 1 Accuracy (conv5): 68.3
  - Name: alexnet_rendered
    In Collection: SynSSL
    Config: configs/synssl/alexnet_rendered.py
    Results: null
  - Name: alexnet_scenenet
    In Collection: SynSSL
    Config: configs/synssl/alexnet_scenenet.py
    Results: null
  - Name: alexnet_small
    In Collection: SynSSL
    Config: configs/synssl/alexnet_small.py
    Results: null
  - Name: coordnet_normals
    In Collection: SynSSL
    Config: configs/synssl/coordnet_normals.py
    Results:
      - Task: Surface Normal Estimation
        Dataset: NYUv2 (168 x 128)
        Metrics:
          Mean Angle Error: 25.3
          Median Angle Error: 16.1
          Within 11.25 Degrees: 37.3
  - Name: fcn_rendered
    In Collection: SynSSL
    Config: configs/synssl/fcn_rendered.py
    Results: null
  - Name: resnet50_rendered
    In Collection: SynSSL
    Config: configs/synssl/resnet50_rendered.py
    Results: null
  - Name: resnet18_scenenet
    In Collection: SynSSL
    Config: configs/synssl/resnet18_scenenet.py
    Results: null
  - Name: contrastive_only
    In Collection: SynSSL
    Config: configs/synssl/ablations/contrastive_only.py
    Results: null
  - Name: lambda_0p0
    In Collection: SynSSL
    Config: configs/synssl/ablations/lambda_0p0.py
    Results: null
  - Name: lambda_0p3
    In Collection: SynSSL
    Config: configs/synssl/ablations/lambda_0p3.py
    Results: null
  - Name: lambda_0p5
    In Collection: SynSSL
    Config: configs/synssl/ablations/lambda_0p5.py
    Results: null
  - Name: lambda_0p7
    In Collection: SynSSL
    Config: configs/synssl/ablations/lambda_0p7.py
    Results: null
  - Name: lambda_1p0
    In Collection: SynSSL
    Config: configs/synssl/ablations/lambda_1p0.py
    Results: null
  - Name: no_adaptation
    In Collection: SynSSL
    Config: configs/synssl/ablations/no_adaptation.py
    Results: null
  - Name: physical_only
    In Collection: SynSSL
    Config: configs/synssl/ablations/physical_only.py
    Results: null
  - Name: random_frames
    In Collection: SynSSL
    Config: configs/synssl/ablations/random_frames.py
    Results: null
  - Name: paper_1h
    In Collection: SynSSL
    Config: configs/synssl/baselines/paper_1h.py
    Results:
      - Task: Linear Probing
        Dataset: Imagenette (128 px subset)
        Metrics:
          Top 1 Accuracy (conv2): 59.2
          Top 1 Accuracy (conv3): 59.2
          Top 1 Accuracy (conv4): 58.7
          Top 1 Accuracy (conv5): 54.5
      - Task: Linear Probing
        Dataset: Scene-15 (128 px)
        Metrics:
          Top 1 Accuracy (conv2): 55.1
          Top 1 Accuracy (conv3): 55.8
          Top 1 Accuracy (conv4): 56.0
          Top 1 Accuracy (conv5): 53.9
  - Name: simclr_1h
    In Collection: SynSSL
    Config: configs/synssl/baselines/simclr_1h.py
    Results:
      - Task: Linear Probing
        Dataset: Imagenette (128 px subset)
        Metrics:
          Top 1 Accuracy (conv2): 62.6
          Top 1 Accuracy (conv3): 62.7
          Top 1 Accuracy (conv4): 59.1
          Top 1 Accuracy (conv5): 56.3
      - Task: Linear Probing
        Dataset: Scene-15 (128 px)
        Metrics:
          Top 1 Accuracy (conv2): 57.9
          Top 1 Accuracy (conv3): 60.6
          Top 1 Accuracy (conv4): 61.1
          Top 1 Accuracy (conv5): 59.2
