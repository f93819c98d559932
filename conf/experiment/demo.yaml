# @package _global_
# Pretrained weights on synthetic scenes. It needs no data, GPU or account.
defaults:
  - override /data: scenes
  - override /reward: anchored
  - override /model: small
trainer: {devices: 1, max_steps: 120, val_check_interval: 10}
