# @package _global_
# VisualQuality-R1's reward in the paper's recipe.
defaults:
  - paper
  - override /reward: thurstone
reward: {calibration: 0}
