defaults: [scenes]
train_size: 32
val_size: 12
test_size: 12
