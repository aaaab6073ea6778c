# Table 3, "Our approach (h)": the backbone starts from the student h.
_base_ = 'voc_geometry.py'

model = dict(
    backbone=dict(init_cfg=dict(checkpoint='work_dirs/normals_h/student'))
)
