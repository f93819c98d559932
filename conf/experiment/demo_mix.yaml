# @package _global_
# A judge without reasons learns two tasks: scoring synthetic scenes, and naming the composition of synthetic layouts.
defaults:
  - override /data: scenes
  - override /reward: anchored
  - override /model: small
  - override /mix: [layouts]
trainer: {devices: 1, max_steps: 150, val_check_interval: 25}
