# docs/model_zoo.md gives the method and the hardware of each result.
Collections:
  - Name: Depth and normals
    Metadata:
      Architecture: [DINOv2, ConvNeXt]
    README: configs/geometry/README.md

Models:
  - Name: teacher_1h
    In Collection: Depth and normals
    Config: configs/geometry/teacher_1h.py
    Results:
      - Task: Surface Normal Estimation
        Dataset: NYUv2 (168 x 128)
        Metrics:
          Mean Angle Error: 17.8
          Median Angle Error: 11.1
      - Task: Monocular Depth Estimation
        Dataset: NYUv2 (168 x 128)
        Metrics:
          Aligned AbsRel: 0.095
          Aligned Delta1: 90.9
  - Name: geometry_small
    In Collection: Depth and normals
    Config: configs/geometry/geometry_small.py
    Results:
      - Task: Surface Normal Estimation
        Dataset: NYUv2 (168 x 128)
        Metrics:
          Mean Angle Error: 17.7
          Median Angle Error: 11.0
      - Task: Monocular Depth Estimation
        Dataset: NYUv2 (168 x 128)
        Metrics:
          Aligned AbsRel: 0.094
          Aligned Delta1: 91.0
    Weights: mmsynssl/weights/geometry_small.pth
  - Name: student_1h
    In Collection: Depth and normals
    Config: configs/geometry/student_1h.py
    Results: null
  - Name: teacher_gpu
    In Collection: Depth and normals
    Config: configs/geometry/teacher_gpu.py
    Results: null
  - Name: student_gpu
    In Collection: Depth and normals
    Config: configs/geometry/student_gpu.py
    Results: null
  - Name: teacher_nyuv2
    In Collection: Depth and normals
    Config: configs/geometry/teacher_nyuv2.py
    Results: null
  - Name: small_nyuv2
    In Collection: Depth and normals
    Config: configs/geometry/small_nyuv2.py
    Results: null
  - Name: small_rgbd
    In Collection: Depth and normals
    Config: configs/geometry/small_rgbd.py
    Results: null
  - Name: student_nyuv2
    In Collection: Depth and normals
    Config: configs/geometry/student_nyuv2.py
    Results: null
