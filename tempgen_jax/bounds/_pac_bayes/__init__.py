"""PAC-Bayes: the inequality, the posterior and its certificate."""
