# Writes tests/data/lasso_{narrow,wide}.csv and tests/reference/lasso.json. Run from the repository root.
suppressMessages(library(glmnet))
glmnet.control(thresh = 1e-20, maxit = 1e8, epsnr = 1e-14, mxitnr = 1000)
set.seed(4)

n <- 120
x <- matrix(rnorm(n * 6), n) + 0.6 * rnorm(n)
eta <- drop(x %*% c(0.9, -0.7, 0.4, 0, 0, 0.2))
x <- round(sweep(x, 2, c(1, 10, 0.1, 1, 3, 1), "*") + rep(c(0, 50, 1, 0, -4, 0), each = n), 3)
colnames(x) <- paste0("x", 1:6)
d <- data.frame(x, w = round(runif(n, 0.3, 3), 2), o = round(rnorm(n, 0, 0.3), 2), fold = sample(rep(1:5, 24)))
d$trials <- sample(2:9, n, TRUE)
d$binary <- rbinom(n, 1, plogis(eta - 0.4))
d$successes <- rbinom(n, d$trials, plogis(eta))
d$count <- rpois(n, exp(0.5 + eta / 2 + d$o))
d$normal <- round(100 + 7 * (eta + rnorm(n)), 2)
write.csv(d, "tests/data/lasso_narrow.csv", row.names = FALSE)

wide <- matrix(sample(0:9, 40 * 200, TRUE), 40)
wide_y <- rbinom(40, 1, plogis((wide[, 1] - wide[, 2] + wide[, 3] - 4.5) / 2))
write.csv(data.frame(y = wide_y, wide), "tests/data/lasso_wide.csv", row.names = FALSE)

# Folds are refitted at the full path's lambdas, where cv.glmnet would otherwise interpolate.
case <- function(x, y, ..., foldid = d$fold, type.measure = "deviance", path = TRUE) {
  fit <- glmnet(x, y, ...)
  cv <- cv.glmnet(x, y, ..., lambda = fit$lambda, foldid = foldid, type.measure = type.measure)
  scores <- list(cv_mean = unname(cv$cvm), cv_se = unname(cv$cvsd), lambda_min = cv$lambda.min, lambda_1se = cv$lambda.1se)
  if (!path) return(scores)
  points <- unique(round(seq(2, length(fit$lambda), length.out = 6)))
  coef <- t(as.matrix(coef(fit)))[points, ]
  c(scores, list(lambdas = fit$lambda, deviance_ratio = fit$dev.ratio, points = points - 1, coef = unname(coef)))
}
factors <- c(0, 1, 2, Inf, 0.5, 1)
result <- list(
  binomial = case(x, d$binary, family = "binomial"),
  error = case(x, d$binary, family = "binomial", weights = d$w, type.measure = "class", path = FALSE),
  auc = case(x, d$binary, family = "binomial", type.measure = "auc", path = FALSE),
  ridge = case(x, d$binary, family = "binomial", alpha = 0, nlambda = 30),
  factors = case(x, d$binary, family = "binomial", alpha = 0.4, penalty.factor = factors, weights = d$w),
  raw_scale = case(x, d$binary, family = "binomial", alpha = 0.7, standardize = FALSE),
  trials = case(x, cbind(d$trials - d$successes, d$successes), family = "binomial"),
  probit = case(x, d$binary, family = binomial("probit"), nlambda = 30),
  poisson = case(x, d$count, family = "poisson", offset = d$o, weights = d$w),
  gaussian = case(x, d$normal, weights = d$w),
  gaussian_net = case(x, d$normal, alpha = 0.3),
  wide = case(wide, wide_y, family = "binomial", nlambda = 30, foldid = rep(1:4, 10))
)
jsonlite::write_json(result, "tests/reference/lasso.json", digits = I(10), auto_unbox = TRUE)
