# The control of the default recipe's last stage, shortened to 120 steps, since it has only answer formats to learn.
base: default
control: true
stages:
  - {examples: 120, batch: 1, learning_rate: 4.0e-4, parameters: {contrasts: 4, terse_share: 0.1}}
