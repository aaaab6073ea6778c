# Table 3, "Geometry": the backbone starts from f, trained on NYUv2's normals.
_base_ = 'voc_scratch.py'

model = dict(
    backbone=dict(
        init_cfg=dict(type='Pretrained', checkpoint='work_dirs/normals_f')
    )
)
