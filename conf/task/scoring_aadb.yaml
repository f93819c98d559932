# AADB's eleven attributes.
defaults: [scoring]
attributes: [balancing_elements, color_harmony, content, depth_of_field, lighting, motion_blur, object, repetition,
  rule_of_thirds, symmetry, vivid_color]
