# @package _global_
# Ranks by the overall score alone.
defaults:
  - override /reward: thurstone
