defaults: [common]
_target_: joppo.tasks.classify.Classify
classes: null # by default, the 24 of PICD and "No composition"
