# Writes inference.json: lmerTest's Satterthwaite tests on the data of results.json.
# Run from this folder, after results.R: Rscript inference.R
suppressMessages({library(lmerTest); library(jsonlite)})
d <- as.data.frame(fromJSON("results.json")$data)
tight <- lmerControl(optimizer = "bobyqa", optCtrl = list(rhoend = 1e-10))
fit <- lmer(score ~ x + arm + (x | g), d, control = tight)

# REML's profile of the residual SD, from the dense restricted likelihood.
X <- model.matrix(fit)
same <- outer(d$g, d$g, "==")
restricted <- function(l, sigma) {
  V <- same * tcrossprod(X[, 1:2] %*% matrix(c(l[1:2], 0, l[3]), 2)) + diag(sigma^2, nrow(d))
  A <- crossprod(X, solve(V, X))
  r <- d$score - X %*% solve(A, crossprod(X, solve(V, d$score)))
  c(determinant(V)$modulus + determinant(A)$modulus + crossprod(r, solve(V, r)))
}
at <- function(s) optim(getME(fit, "theta") * sigma(fit), restricted, sigma = s, method = "BFGS",
  control = list(reltol = 1e-13))$value
cut <- at(sigma(fit)) + qchisq(0.95, 1)

write_json(list(
  table = unname(coef(summary(fit))),
  one = unlist(contest1D(fit, c(0, 1, -2), rhs = 0.5), use.names = FALSE),
  joint = unlist(contestMD(fit, rbind(c(0, 1, 0), c(0, 0, 1)))[3:6], use.names = FALSE),
  sigma = sapply(c(0.7, 1.4), function(f) uniroot(function(s) at(s) - cut, sigma(fit) * c(1, f), tol = 1e-8)$root)
), "inference.json", digits = 10, auto_unbox = TRUE)
