# @package _global_
# A thousand times the usual γ.
reward: {gamma: 1}
