# Both papers combined: teacher and student start from synthetic pre-training.
_base_ = ['normals_g.py', '_synssl.py']

selftrain = dict(
    teacher=dict(model=_base_.alexnet), student=dict(model=_base_.alexnet)
)
