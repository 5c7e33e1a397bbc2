"""Choosing predictors: the lasso, stepwise selection and screening."""
