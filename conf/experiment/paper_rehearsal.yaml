# @package _global_
# The paper's recipe on random models, for the folder that experiments/stand_ins.py writes.
defaults:
  - paper
  - override /model: tiny
  - override /teacher: tiny
synthesis:
  fill_to: 8
  model: ${datasets}/models/model
  depth_control: ${datasets}/models/depth_control
  canny_control: ${datasets}/models/canny_control
  depth_model: ${datasets}/models/depth_model
  side: 64
  steps: 2
rl: {batch_size: 8}
trainer: {max_steps: 2}
