# @package _global_
# Each photo's own covariance.
reward: {covariance: group}
