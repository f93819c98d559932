defaults: [scoring]
_target_: joppo.tasks.composition.Composition
