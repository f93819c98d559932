# @package _global_
# Colour is not trusted.
reward: {weights: {color: 0}}
