# @package _global_
# Summed, with the attributes held to the scale.
defaults:
  - summed
  - override /reward: anchored
