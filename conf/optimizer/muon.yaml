# It trains matrices only, so it suits every model but `small`.
_target_: torch.optim.Muon
weight_decay: 0
adjust_lr_fn: match_rms_adamw # so that sft.lr and rl.lr mean what they do for AdamW
