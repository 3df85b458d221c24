"""L1 logistic regression: a proximal Newton solver, and the estimator over it."""
