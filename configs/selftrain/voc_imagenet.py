# Table 3, "ImageNet", which has the MLP.
_base_ = ['voc_scratch.py', '_imagenet_labels.py']

model = dict(
    **_base_.imagenet_labels,
    decode_head=dict(hidden_layers=2, top_dropout=0),
)
