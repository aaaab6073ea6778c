# The shipped model geometry-small. It continues teacher_1h.py, with a filter
# that sharpens the edges of its maps.
_base_ = 'teacher_1h.py'

load_from = 'work_dirs/teacher_1h'
model = dict(decode_head=dict(edge_dilations=(6, 3, 1)))

optim_wrapper = dict(
    optimizer=dict(lr=0.0015),
    paramwise_cfg=dict(custom_keys=dict(edge_filter=dict(lr_mult=3))),
)
train_cfg = dict(max_iters=500)
randomness = dict(seed=1)  # other batches than the teacher's
