# docs/model_zoo.md gives the method and the hardware of each result.
Collections:
  - Name: Self-training
    Metadata:
      Architecture: [PixelNet]
    Paper:
      Title: Improving task-specific representation via 1M unlabelled images without any extra knowledge
    README: configs/selftrain/README.md

Models:
  - Name: normals_f
    In Collection: Self-training
    Config: configs/selftrain/normals_f.py
    Results: null
  - Name: normals_g
    In Collection: Self-training
    Config: configs/selftrain/normals_g.py
    Results: null
  - Name: normals_g_converged
    In Collection: Self-training
    Config: configs/selftrain/normals_g_converged.py
    Results: null
  - Name: normals_h
    In Collection: Self-training
    Config: configs/selftrain/normals_h.py
    Results: null
  - Name: normals_h_converged
    In Collection: Self-training
    Config: configs/selftrain/normals_h_converged.py
    Results: null
  - Name: normals_imagenet
    In Collection: Self-training
    Config: configs/selftrain/normals_imagenet.py
    Results: null
  - Name: normals_joined
    In Collection: Self-training
    Config: configs/selftrain/normals_joined.py
    Results:
      - Task: Surface Normal Estimation
        Dataset: NYUv2 (168 x 128)
        Metrics:
          Mean Angle Error (teacher_ft): 23.4
          Median Angle Error (teacher_ft): 15.6
          Within 11.25 Degrees (teacher_ft): 38.2
          Mean Angle Error (student_ft): 23.6
          Median Angle Error (student_ft): 15.8
          Within 11.25 Degrees (student_ft): 38.0
  - Name: normals_mini
    In Collection: Self-training
    Config: configs/selftrain/normals_mini.py
    Results:
      - Task: Surface Normal Estimation
        Dataset: NYUv2 (168 x 128)
        Metrics:
          Mean Angle Error (teacher_ft): 28.21
          Median Angle Error (teacher_ft): 22.29
          Within 11.25 Degrees (teacher_ft): 26.7
          Mean Angle Error (student_ft): 27.08
          Median Angle Error (student_ft): 20.73
          Within 11.25 Degrees (student_ft): 28.9
  - Name: normals_resnet18
    In Collection: Self-training
    Config: configs/selftrain/normals_resnet18.py
    Results:
      - Task: Surface Normal Estimation
        Dataset: NYUv2 (168 x 128)
        Metrics:
          Mean Angle Error: 25.4
          Median Angle Error: 18.2
          Within 11.25 Degrees: 32.8
  - Name: segmentation_mini
    In Collection: Self-training
    Config: configs/selftrain/segmentation_mini.py
    Results: null
  - Name: segmentation_student
    In Collection: Self-training
    Config: configs/selftrain/segmentation_student.py
    Results: null
  - Name: synssl_both
    In Collection: Self-training
    Config: configs/selftrain/synssl_both.py
    Results: null
  - Name: synssl_student
    In Collection: Self-training
    Config: configs/selftrain/synssl_student.py
    Results: null
  - Name: synssl_teacher
    In Collection: Self-training
    Config: configs/selftrain/synssl_teacher.py
    Results: null
  - Name: voc_final
    In Collection: Self-training
    Config: configs/selftrain/voc_final.py
    Results: null
  - Name: voc_geometry
    In Collection: Self-training
    Config: configs/selftrain/voc_geometry.py
    Results: null
  - Name: voc_h
    In Collection: Self-training
    Config: configs/selftrain/voc_h.py
    Results: null
  - Name: voc_imagenet
    In Collection: Self-training
    Config: configs/selftrain/voc_imagenet.py
    Results: null
  - Name: voc_scratch
    In Collection: Self-training
    Config: configs/selftrain/voc_scratch.py
    Results: null
  - Name: voc_test_server
    In Collection: Self-training
    Config: configs/selftrain/voc_test_server.py
    Results: null
  - Name: segmentation_1h
    In Collection: Self-training
    Config: configs/selftrain/segmentation_1h.py
    Results:
      - Task: Semantic Segmentation
        Dataset: NYUv2 (13 classes, 25 labeled frames, 336 x 256)
        Metrics:
          mIoU (teacher): 48.4
          mIoU (student_ft, a quarter of the steps): 40.1
          mIoU (control): 26.0
  - Name: segmentation_dinov2_1h
    In Collection: Self-training
    Config: configs/selftrain/segmentation_dinov2_1h.py
    Results: null
  - Name: segmentation_rooms
    In Collection: Self-training
    Config: configs/selftrain/segmentation_rooms.py
    Results:
      - Task: Semantic Segmentation
        Dataset: NYUv2 (13 classes, 25 labeled frames, 336 x 256)
        Metrics:
          mIoU (teacher): 55.4
  - Name: segmentation_full
    In Collection: Self-training
    Config: configs/selftrain/segmentation_full.py
    Results: null
  - Name: segmentation_dinov2_full
    In Collection: Self-training
    Config: configs/selftrain/segmentation_dinov2_full.py
    Results: null
  - Name: voc_few_92
    In Collection: Self-training
    Config: configs/selftrain/voc_few_92.py
    Results: null
  - Name: voc_few_183
    In Collection: Self-training
    Config: configs/selftrain/voc_few_183.py
    Results: null
  - Name: voc_few_366
    In Collection: Self-training
    Config: configs/selftrain/voc_few_366.py
    Results: null
  - Name: voc_few_732
    In Collection: Self-training
    Config: configs/selftrain/voc_few_732.py
    Results: null
  - Name: voc_few_1464
    In Collection: Self-training
    Config: configs/selftrain/voc_few_1464.py
    Results: null
