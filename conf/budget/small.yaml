# @package _global_
# para_joint with model=small: as much as two cores can do in two hours. The test split stays whole.
data: {train_size: 11000, val_size: 500}
sft: {warm_steps: 1200}
# At the preset's rates, stage 2 wears the attributes down to copies of one score.
rl: {batch_size: 54, group: 3, lr: 2.5e-5, whole_lr: 4e-6, guess_lr: 1.5e-4}
reasons: {weight: 0.3}
trainer: {max_epochs: 7, val_check_interval: 100, merit_margin: 0.005}
