# As much of PARA as two cores can look at in well under an hour. The test split stays whole.
defaults: [para]
val_size: 500
train_size: 3000
