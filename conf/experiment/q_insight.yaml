# @package _global_
# Q-Insight's reward in the paper's recipe.
defaults:
  - paper
  - override /reward: threshold
