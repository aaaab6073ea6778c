# The control: the second stage trains on renders alone, for as long as
# adaptation takes.
_base_ = '../rtmdet_2h.py'

sim2real = dict(adapted=dict(length=1.2), pseudo_label=None)
