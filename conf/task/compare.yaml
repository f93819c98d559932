defaults: [common]
_target_: joppo.tasks.compare.Compare
