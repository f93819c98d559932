# @package _global_
# Qwen2.5-VL's architecture with a few million random weights, for tests. It needs no download.
model:
  billions: 0.002
  backbone:
    _target_: joppo.policy.backbones.tiny.Tiny
    max_pixels: 12544 # 16 tokens
  adapter: {rank: 8}
  chunking: {sample_rows: 32, update_rows: 4}
observer: {tower: null}
reasons: {train_size: 0}
task: {reason_tokens: 4}
sft: {warm_steps: 10, batch_size: 8, lr: 3e-3}
rl: {batch_size: 4, lr: 1e-3}
