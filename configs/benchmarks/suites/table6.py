# CKPT's own recipe is pre-trained again with each ablation's change, and
# scored on VOC07 classification.
_paper_scores = dict(
    lambda_0p7=69.2,
    physical_only=65.2,
    contrastive_only=66.4,
    lambda_0p0=67.3,
    lambda_0p3=68.5,
    lambda_0p5=68.8,
    lambda_1p0=66.3,
    random_frames=64.8,
    no_adaptation=67.3,
)
for _name, _score in _paper_scores.items():
    globals()[_name] = dict(
        config='../classification/voc07.py',
        images=4952,
        ablation=f'../../synssl/ablations/{_name}.py',
        scores={'voc/mAP': _score},
        controls=_name == 'lambda_0p7',
    )
