# Synthetic: shapes in known classes of composition, rendered on first use.
defaults: [scenes]
_target_: joppo.data.layouts.read
train_size: 240
val_size: 60
test_size: 100
