# Rscript tests/reference/richards.R, from the repository root. Needs MASS and jsonlite.
# Fits by direct maximisation, since glm.fit clips probabilities.
pima <- rbind(MASS::Pima.tr, MASS::Pima.te)
X <- model.matrix(type ~ ., pima)
y <- pima$type == "Yes"

mean_of <- function(eta, m) if (m == 1) exp(-exp(-eta)) else (1 + (m - 1) * exp(-eta))^(1 / (1 - m))
profile <- function(m) {
  Z <- cbind(1, scale(X[, -1]))
  loss <- function(b) -sum(dbinom(y, 1, mean_of(Z %*% b, m), log = TRUE))
  -optim(rep(0, ncol(Z)), loss, method = "BFGS", control = list(reltol = 1e-15, ndeps = rep(1e-5, ncol(Z))))$value
}
top <- profile(1)
upper <- uniroot(function(m) 2 * (top - profile(m)) - qchisq(0.95, 1), c(1.01, 3), tol = 1e-9)$root

alone <- lapply(colnames(X)[-1], function(name) {
  fit <- glm(y ~ X[, name], binomial, control = list(epsilon = 1e-14))
  list(odds = unname(exp(c(coef(fit)[2], confint.default(fit)[2, ]))), p = anova(fit, test = "LRT")[2, 5])
})

jsonlite::write_json(
  list(top = top, upper = upper, odds = lapply(alone, `[[`, "odds"), p = sapply(alone, `[[`, "p")),
  "tests/reference/richards.json", digits = NA, auto_unbox = TRUE
)
