_target_: joppo.data.cadb.read
root: ${under:${datasets},CADB} # holds images/, composition_scores.json and split.json
val_size: 500 # carved from the training list
train_size: null # a cap
