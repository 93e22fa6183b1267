"""Reading a PyTorch or Flax module from the operations that it runs."""
