# @package _global_
# The paper's recipe, with none of our additions. It needs `datasets`, and `joppo teach` to have run: see docs/paper.md.
defaults:
  - override /data: cadb
  - override /task: composition
  - override /mix: [picd, mmperspective, para]
  - override /reward: paper
  - override /model: qwen2_5_vl_7b
task: {show_form: true}
sft:
  file: ${under:${datasets},answers.jsonl}
rl: {batch_size: 512, free: true}
reasons: {weight: 0}
trainer: {min_steps: 1}
