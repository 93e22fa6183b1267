"""A native convolution for training steps on CPU. The plain one in `_network` defines it."""
