# The segmentation column of She & Xu's Table 4.
_base_ = ['_fcn32s.py', '_voc_sbd.py']
