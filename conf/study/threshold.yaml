# @package _global_
# 1 near the rating.
defaults:
  - override /reward: threshold
