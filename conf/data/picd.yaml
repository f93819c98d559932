_target_: joppo.data.picd.read
root: ${under:${datasets},PICD} # holds the photos and labels_PICD.csv
val_size: 1000 # carved, like the test's 15%: there is no official split
train_size: null # a cap
