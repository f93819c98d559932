# @package _global_
model:
  billions: 0.26
  backbone:
    _target_: joppo.policy.backbones.smolvlm.SmolVLM
    name: HuggingFaceTB/SmolVLM-256M-Instruct
    revision: null
    side: 512 # pixels, which make 64 tokens; 256 make 16
  adapter: {rank: 16}
task: {reason_tokens: 24}
sft: {batch_size: 8, lr: 3e-4}
rl: {batch_size: 8, lr: 5e-5}
