_target_: joppo.data.para.read
root: ${under:${datasets},PARA} # holds imgs/ and annotation/
val_size: 1000 # carved from the training file
train_size: null # a cap; by default all the rest
