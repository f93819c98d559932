# The joint reward as the paper has it.
defaults: [joint]
covariance: batch
calibration: 0
