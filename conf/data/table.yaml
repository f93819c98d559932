_target_: joppo.data.table.read
root: null # holds labels.csv
scale: [1, 5] # the lowest and highest rating
val_size: 1000 # at most, if the table names no validation photos
train_size: null # a cap
keep_groups: true # in one split: each `group` of the table, the shots of a burst, and crops of one shot
