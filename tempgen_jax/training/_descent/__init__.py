"""Training by gradient descent: the loop, its optimisers and its limits on norms."""
