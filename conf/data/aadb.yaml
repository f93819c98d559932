_target_: joppo.data.aadb.read
root: ${under:${datasets},AADB} # holds the photos and imgListFiles_label/
val_size: 1000 # not used: AADB has a validation list
train_size: null # a cap
