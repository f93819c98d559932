# Random weights, to rehearse with. Only answers that fit their label by chance are kept.
_target_: joppo.teaching.local.Local
backbone:
  _target_: joppo.policy.backbones.tiny.Tiny
  max_pixels: 12544
billions: 0.002
precision: auto
batch_size: 16
temperature: 1.0
