# She & Xu's adversarial adaptation in place of pseudo-labels, for as long as
# those take.
_base_ = '../rtmdet_2h.py'

sim2real = dict(
    adapted=dict(length=0.85),
    pseudo_label=None,
    discriminator=dict(
        layer=1,
        loss_weight=0.05,
        network=dict(type='mmsynssl.PatchDiscriminator', channels=64),
        optimizer=dict(type='Adam', lr=2e-4, betas=(0.5, 0.999)),
    ),
)
