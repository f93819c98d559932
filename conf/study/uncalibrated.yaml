# @package _global_
# Ranks alone.
reward: {calibration: 0}
