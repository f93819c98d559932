_target_: joppo.tasks.scoring.Scoring
attributes: [composition, color, depth_of_field, lighting, content]
style: reasoned # or scores (no reasons), or levels (one token for each score)
reason_tokens: 80 # at most, for each line of reasons
question: null # the prompt; by default it follows from the attributes and the style
