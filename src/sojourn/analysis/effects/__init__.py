"""What follows a model's covariates, against one of them, with confidence bands."""
