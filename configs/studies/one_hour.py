# Compares our recipe with SimCLR and the paper's recipe, at equal cost.
seeds = [0]
rows = dict(
    ours_15min=dict(config='../synssl/alexnet_15min.py'),
    paper_1h=dict(config='../synssl/baselines/paper_1h.py'),
    simclr_1h=dict(config='../synssl/baselines/simclr_1h.py'),
    ours_1h=dict(config='../synssl/alexnet_1h.py'),
)

probes = dict(
    imagenette='{{$MMSYNSSL_DATA:data}}/imagenette',
    scene15='{{$MMSYNSSL_DATA:data}}/scene15',
)
probe_size = 99
probe_stages = [1, 2, 3, 4]  # conv2 to conv5
metrics = ['linear']
