# Both papers combined: the student starts from synthetic pre-training.
_base_ = ['normals_g.py', '_synssl.py']

selftrain = dict(student=dict(model=_base_.alexnet))
