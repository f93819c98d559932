# As much of PARA as two cores can look at in under two hours. The test split stays whole.
defaults: [para]
val_size: 500
train_size: 11000
