# An ablation: the steps of `robin3d`, with no question that has a false premise.
base: robin3d
tasks: {object_category: 1, object_grounding: 1, object_description: 1}
stages:
  - {examples: 600, learning_rate: 1.5e-3, decay_to: 0.7}
  - {}
