# @package _global_
# Test a `judge`, or else the base `model` as it is, without training. It needs `data` with its root.
sft: {warm_steps: 0}
trainer: {max_steps: 0}
