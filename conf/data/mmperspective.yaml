_target_: joppo.data.mmperspective.read
root: ${under:${datasets},MMPerspective} # holds root_v3/
val_size: 300 # carved, like the test's 15%: there is no official split
train_size: null # a cap
all_test: false # true tests on every question, as the benchmark intends
keys: {image: image, question: question, options: options, answer: answer}
topics: # the benchmark's nine; perspective_robustness is scored apart
  - vanishing_point_perception
  - critical_line_perception
  - view_angle_perception
  - lens_distortion_perception
  - perspective_type_reasoning
  - line_relationship_reasoning
  - out_of_view_reasoning
  - perspective_transformation_spotting
  - vanishing_point_counting
