# The default recipe's answer formats and steps, with no spatial content.
base: default
control: true
