# docs/model_zoo.md gives the method and the hardware of each result.
Collections:
  - Name: Sim-to-real detection
    Metadata:
      Architecture: [RTMDet]
    README: configs/sim2real/README.md

Models:
  - Name: rtmdet_2h
    In Collection: Sim-to-real detection
    Config: configs/sim2real/rtmdet_2h.py
    Results:
      - Task: Object Detection
        Dataset: LINEMOD-Occluded (4 objects, 70 frames, 320 x 240)
        Metrics:
          box AP50: 76.9
          box AP: 42.9
  - Name: rtmdet_masks_2h
    In Collection: Sim-to-real detection
    Config: configs/sim2real/rtmdet_masks_2h.py
    Results: null
  - Name: rtmdet_gpu
    In Collection: Sim-to-real detection
    Config: configs/sim2real/rtmdet_gpu.py
    Results: null
  - Name: rtmdet_2h_no_adaptation
    In Collection: Sim-to-real detection
    Config: configs/sim2real/ablations/no_adaptation.py
    Results:
      - Task: Object Detection
        Dataset: LINEMOD-Occluded (4 objects, 70 frames, 320 x 240)
        Metrics:
          box AP50: 69.4
          box AP: 37.2
  - Name: rtmdet_2h_discriminator_only
    In Collection: Sim-to-real detection
    Config: configs/sim2real/ablations/discriminator_only.py
    Results:
      - Task: Object Detection
        Dataset: LINEMOD-Occluded (4 objects, 70 frames, 320 x 240)
        Metrics:
          box AP50: 60.7
          box AP: 31.8
