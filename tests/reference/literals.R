# Prints the figures that tests write out as numbers, under each test file's name.
# Run from the repository's root, with MASS: Rscript tests/reference/literals.R
show <- function(label, values) cat(" ", label, ":", format(unname(values), digits = 9), "\n")

# BFGS stops early on a flat likelihood, so it is restarted from where it ended.
minimise <- function(start, loss, gradient = NULL) {
  control <- list(reltol = 1e-15, maxit = 300, ndeps = rep(1e-5, length(start)))
  for (round in 1:3) start <- optim(start, loss, gradient, method = "BFGS", control = control)$par
  list(par = start, value = loss(start))
}

cat("test_lasso.py\n")

# glmnet's logistic objective, by proximal gradient steps on standardised columns.
lasso <- function(X, y, lambda) {
  centre <- colMeans(X)
  spread <- sqrt(colMeans(sweep(X, 2, centre)^2))
  spread[spread < 1e-12] <- Inf
  Z <- cbind(1, scale(X, centre, spread))
  step <- 4 * nrow(Z) / norm(Z, "2")^2
  b <- numeric(ncol(Z))
  repeat {
    moved <- drop(b + step * crossprod(Z, y - plogis(Z %*% b)) / nrow(Z))
    moved[-1] <- sign(moved[-1]) * pmax(abs(moved[-1]) - step * lambda, 0)
    if (max(abs(moved - b)) < 1e-13) break
    b <- moved
  }
  slopes <- b[-1] / spread
  c(b[1] - sum(slopes * centre), slopes)
}

d <- read.csv("tests/data/lasso_constant_in_fold.csv")
X <- as.matrix(d[c("x1", "x2", "x3", "const", "rare")])
show("largest lambda", max(abs(cor(X[, -4], d$y))) * sqrt(mean((d$y - mean(d$y))^2)))
fold_deviance <- function(fold, lambda) {
  held <- d$fold == fold
  p <- plogis(cbind(1, X[held, ]) %*% lasso(X[!held, ], d$y[!held], lambda))
  -2 * mean(dbinom(d$y[held], 1, p, log = TRUE))
}
shares <- c(table(d$fold)) / nrow(d)
scores <- outer(seq_along(shares), c(0.2, 0.1, 0.05, 0.02, 0.01, 0.005), Vectorize(fold_deviance))
cv_mean <- colSums(shares * scores)
show("cv_mean", cv_mean)
show("cv_se", sqrt(colSums(shares * sweep(scores, 2, cv_mean)^2) / (length(shares) - 1)))
show("coef", lasso(X, d$y, 0.02))
show("one predictor", lasso(X[, 1, drop = FALSE], d$y, 0.05))
d <- read.csv("tests/data/lasso_separated.csv")
show("separated", lasso(as.matrix(d[c("x1", "x2")]), d$y, 0.01))

cat("test_stepwise.py\n")
d <- na.omit(read.csv("tests/data/step_missing_values.csv"))
show("aic", AIC(step(glm(y ~ x1 + x2 + x3 + patchy, binomial, d), trace = 0)))

cat("test_scan.py\n")
wisconsin <- read.csv("jaxglmm/studies/data/wisconsin.csv")
wisconsin$y <- wisconsin$diagnosis == "malignant"
richards <- function(eta, m) (1 + (m - 1) * exp(-eta))^(1 / (1 - m))
scan <- function(X, y) {
  Z <- cbind(1, scale(X))
  logit <- glm.fit(Z, y, family = binomial())
  ms <- 101:300 / 100
  correct <- sapply(ms, function(m) sum((richards(logit$linear.predictors, m) > 0.5) == y))
  show("correct at the logit, and at best", c(correct[ms == 2], max(correct)))
  runs <- diff(c(FALSE, correct == max(correct), FALSE))
  show("ends of the best runs", rbind(ms[which(runs > 0)], ms[which(runs < 0) - 1]))
  refit <- function(m) -minimise(coef(logit), function(b) -sum(dbinom(y, 1, richards(Z %*% b, m), TRUE)))$value
  show("refitted logliks", sapply(c(1.42, 2, 3), refit))
}
complete <- na.omit(wisconsin)
scan(complete[3:11], complete$y)
pima <- rbind(MASS::Pima.tr, MASS::Pima.te)
scan(pima[1:7], pima$type == "Yes")

cat("test_glm.py, test_glmm.py and test_study_wisconsin.py\n")
wisconsin[is.na(wisconsin)] <- 0
X <- cbind(1, as.matrix(wisconsin[c(3:9, 11)]))
y <- wisconsin$y
side <- 2 * y - 1
for (link in c("logit", "probit", "cloglog")) {
  fit <- suppressWarnings(glm(y ~ 0 + X, binomial(link), control = list(epsilon = 1e-13, maxit = 500)))
  show(paste(link, "GLM's aic"), AIC(fit))
  if (link == "probit") show("p-values of bare_nuclei, clump_thickness, cell_shape", coef(summary(fit))[c(7, 2, 4), 4])
}

logit <- coef(glm(y ~ 0 + X, binomial))
cauchit <- function(b) -sum(pcauchy(side * X %*% b, log.p = TRUE))
slope <- function(b) -drop(crossprod(X, side * dcauchy(X %*% b) / pcauchy(side * X %*% b)))
set.seed(1)
optima <- replicate(100, minimise(logit * runif(1, 1, 6) * runif(9, 0, 2), cauchit, slope), simplify = FALSE)
aics <- sapply(optima, function(optimum) 2 * optimum$value + 18)
show("cauchit optima", head(sort(unique(round(aics, 3))), 3))
show("cauchit coefficients", optima[[which.min(aics)]]$par[1:2])

# Laplace's approximation for an intercept by id. `terms(t)` gives log F(t), its slope and its curvature.
id <- as.integer(factor(wisconsin$id))
laplace <- function(par, terms) {
  fixed <- drop(X %*% par[1:9])
  sd <- exp(par[10])
  u <- numeric(max(id))
  for (iteration in 1:200) {
    rows <- terms(side * (fixed + sd * u[id]))
    curvature <- 1 + sd^2 * rowsum(rows$curvature, id)[, 1]
    step <- (sd * rowsum(side * rows$slope, id)[, 1] - u) / curvature
    if (max(abs(step)) < 1e-11) break
    u <- u + step / (1 + sd * abs(step) / 2)
  }
  sum(u^2 + log(curvature)) / 2 - sum(rows$value)
}
logistic <- function(t) list(value = plogis(t, log.p = TRUE), slope = plogis(-t), curvature = dlogis(t))
normal <- function(t) {
  value <- pnorm(t, log.p = TRUE)
  slope <- exp(dnorm(t, log = TRUE) - value)
  list(value = value, slope = slope, curvature = slope * (t + slope))
}
stretches <- c(logistic = 8, normal = 3) # the optima lie at huge variances
for (link in names(stretches)) {
  start <- c(stretches[[link]] * logit, log(7 * stretches[[link]]))
  loss <- function(par) if (max(abs(par[2:10])) > 20) Inf else laplace(par, get(link))
  best <- minimise(start, loss)
  show(paste(link, "with id: aic, intercept, sd"), c(2 * best$value + 20, best$par[1], exp(best$par[10])))
}
