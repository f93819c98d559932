_target_: joppo.teaching.local.Local
backbone:
  _target_: joppo.policy.backbones.smolvlm.SmolVLM
  name: HuggingFaceTB/SmolVLM-256M-Instruct
  side: 512
billions: 0.26
precision: auto
batch_size: 8
temperature: 0.7
