# She & Xu's Table 5. The checkpoint, from configs/synssl/fcn_rendered.py,
# also gives the skip connections and the normal decoder.
_base_ = 'fcn_alexnet_nyuv2.py'

model = dict(transfer_decoder=True)
