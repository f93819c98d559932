# @package _global_
# As ArtiMuse: supervised on the ratings, with the score read as an expectation over its tokens.
defaults:
  - paper
  - override /mix: [para]
task: {style: scores, overall_first: true}
sft: {file: null, labels: true, epochs: 2}
trainer: {max_steps: 0}
