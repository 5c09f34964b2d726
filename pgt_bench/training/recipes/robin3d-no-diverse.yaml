# An ablation: the steps of `robin3d`, on the probes alone.
base: robin3d
tasks: {hope: 2, hroc: 3, pf3dvg: 5, 3dfqa: 5}
stages:
  - tasks: {hope: 2, hroc: 2, pf3dvg: 3, 3dfqa: 3}
    parameters: {amounts: {pairs: 6, views: false}, parts: [1, 2, 1, 2, 3]}
    examples: 600
    learning_rate: 1.5e-3
    decay_to: 0.7
  - {}
