# @package _global_
# A judge for two cores. It scores but cannot write.
model:
  billions: 0.13
  backbone:
    _target_: joppo.policy.backbones.small.Small
    name: HuggingFaceTB/SmolLM2-135M
    revision: null
    layers: 1
    units: 512 # in the projection's hidden layer; 0 makes it linear
    tower: google/siglip-base-patch16-224
    tower_revision: null
  adapter: {rank: 16}
  chunking: {sample_rows: 64, update_rows: 16}
task: {style: levels}
sft: {warm_steps: 150, batch_size: 16, lr: 3e-3}
rl: {batch_size: 16, lr: 3e-4, whole_lr: 7e-5}
