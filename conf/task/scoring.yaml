defaults: [common]
_target_: joppo.tasks.scoring.Scoring
attributes: [composition, color, depth_of_field, lighting, content]
overall_first: false # true is the paper's ablation
