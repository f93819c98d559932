# @package _global_
# Ranks alone, with one covariance for the step.
defaults:
  - override /reward: paper
