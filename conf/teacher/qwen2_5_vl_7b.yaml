# `joppo teach` with a model on this machine. Set backbone.name for a larger one of the family.
_target_: joppo.teaching.local.Local
backbone:
  _target_: joppo.policy.backbones.qwen.Qwen
  name: Qwen/Qwen2.5-VL-7B-Instruct
  max_pixels: 401408
billions: 8.3
precision: auto
batch_size: 16
temperature: 0.7
