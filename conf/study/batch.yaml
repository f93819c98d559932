# @package _global_
# One covariance for the step.
reward: {covariance: batch}
