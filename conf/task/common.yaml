# What every task has. The tasks of a mix take the main task's style, limit and show_form.
style: reasoned # or scores (no reasons), or levels (one token for each score or answer)
reason_tokens: 80 # at most, for each line of reasons
question: null # the prompt; by default it follows from the other settings
show_form: false # true ends the prompt with the blank form
