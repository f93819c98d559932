_target_: joppo.data.tad66k.read
root: ${under:${datasets},TAD66K} # holds the photos and labels/merge/
val_size: 1000 # carved from the training file
train_size: null # a cap
