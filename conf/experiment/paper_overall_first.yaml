# @package _global_
# The paper's ablation in which the overall score comes before the attributes.
defaults:
  - paper
task: {overall_first: true}
