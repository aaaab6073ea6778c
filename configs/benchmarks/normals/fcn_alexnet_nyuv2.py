# Normals on NYUv2 from conv1 to conv5 of any checkpoint. The decoder is
# randomly initialized.
_base_ = ['_fcn.py', '_nyuv2.py']
