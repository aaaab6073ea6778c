# Both papers combined: the teacher starts from synthetic pre-training.
_base_ = ['normals_g.py', '_synssl.py']

selftrain = dict(teacher=dict(model=_base_.alexnet))
