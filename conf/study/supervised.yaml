# @package _global_
# Cross-entropy on the rating, for as many steps.
task: {overall_first: true}
sft: {labels: true}
trainer: {max_steps: 0}
