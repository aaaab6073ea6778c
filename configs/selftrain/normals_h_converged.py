# Tables 1 and 2, h+FT until convergence. In the work directory of
# normals_h.py it reuses the teacher and the student.
_base_ = 'normals_h.py'

selftrain = dict(
    finetune=dict(
        train_cfg=dict(max_iters=120_000),
        param_scheduler=_base_.param_scheduler,
    )
)
