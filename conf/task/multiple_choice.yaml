defaults: [common]
_target_: joppo.tasks.multiple_choice.MultipleChoice
