_target_: joppo.data.ava.read
root: ${under:${datasets},AVA} # holds the photos, AVA.txt and aesthetics_image_lists/
val_size: 1000 # carved from the training photos
train_size: null # a cap
