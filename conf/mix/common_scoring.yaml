# A scoring task in a mix has the main task's attributes and order too.
defaults:
  - common@_here_
task:
  attributes: ${oc.select:task.attributes,[composition,color,depth_of_field,lighting,content]}
  overall_first: ${oc.select:task.overall_first,false}
