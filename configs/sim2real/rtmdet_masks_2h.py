# rtmdet_2h.py with an instance mask for each box. A step takes longer, so
# there are fewer.
_base_ = ['_rtmdet_masks.py', '_stages.py']

test_evaluator = dict(metric=['bbox', 'segm'])

sim2real = dict(source=dict(length=0.7), adapted=dict(length=0.7))
