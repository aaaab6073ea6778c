# For a checkpoint of configs/synssl/fcn_rendered.py, including its decoder.
nyuv2_normals = dict(
    config='../normals/fcn_whole_nyuv2.py',
    networks=['AlexNet'],
    images=654,
    scores={
        'ladicky/raw-depth/mean': 22.9,
        'ladicky/raw-depth/median': 15.5,
        'ladicky/raw-depth/within_11.25': 37.7,
        'ladicky/raw-depth/within_22.5': 63.1,
        'ladicky/raw-depth/within_30': 75.3,
    },
)
