defaults: [scenes]
train_size: 200
val_size: 40
test_size: 60
