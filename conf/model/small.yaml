# @package _global_
# A judge for two cores.
model:
  billions: 0.1
  backbone:
    _target_: joppo.policy.backbones.small.Small
    name: null # for its own decoder; HuggingFaceTB/SmolLM2-135M uses that model's first layers
    revision: null
    layers: 1
    units: 256 # in the projection's hidden layer; 0 makes it linear
    vocabulary: null # of its own decoder; by default, the phrases and words of stage 1
    tower: google/siglip-base-patch16-224
    tower_revision: null
  adapter: {rank: 16}
  chunking: {sample_rows: 64, update_rows: 16}
task: {reason_tokens: 24}
# Dropout in stage 1 keeps the attributes further apart. In stage 2 it costs SRCC.
sft: {warm_steps: 1000, batch_size: 32, lr: 1e-2, whole_lr: 1e-3, dropout: 0.8}
rl: {batch_size: 40, group: 4, lr: 1e-4, whole_lr: 1.5e-5, guess_lr: 1e-4}
