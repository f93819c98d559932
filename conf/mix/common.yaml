# What every task of a mix has.
weight: null # its share of a batch, the main task's being 1. null goes by the data sets' sizes; 0 only tests
task:
  style: ${task.style}
  reason_tokens: ${task.reason_tokens}
  show_form: ${task.show_form}
