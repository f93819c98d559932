# @package _global_
# The joint reward as it is by default.
