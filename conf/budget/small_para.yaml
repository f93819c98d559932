# @package _global_
# model=small with data=para: as much as two cores can do in two hours. The test split stays whole.
data: {train_size: 11000, val_size: 500}
trainer: {max_epochs: 3, val_check_interval: 100, merit_margin: 0.005}
