"""A Bayesian spam filter daemon."""
