# The recipe of the preset smolvlm-spatial.
base: laptop
