# @package _global_
# Test a judge on any data set, without training. It needs `judge`, and `data` with its root.
judge: ???
trainer: {max_steps: 0}
