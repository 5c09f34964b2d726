# A second stage, for a model that `robin3d` has trained: one pass over an annotation file (--instructions), with some
# of the lists mixed in so that they are not forgotten.
base: robin3d
tasks: {hope: 1, hroc: 3}
mixing: {mode: add, share: 0.25}
questions: 8
learning_rate: 9.0e-4
warmup: 0.04
