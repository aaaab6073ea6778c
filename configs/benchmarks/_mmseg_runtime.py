_base_ = '../_base_/default_runtime.py'

default_scope = 'mmseg'
default_hooks = dict(visualization=dict(type='SegVisualizationHook'))
visualizer = dict(type='SegLocalVisualizer')
val_cfg = dict(type='ValLoop')
test_cfg = dict(type='TestLoop')
