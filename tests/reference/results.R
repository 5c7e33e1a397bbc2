# Writes results.json: simulated data, and what R, sandwich, MASS and lme4 make of it.
# Run from this folder: Rscript results.R
suppressMessages({library(lme4); library(sandwich); library(MASS); library(jsonlite)})
set.seed(7)
n <- 120
d <- data.frame(
  g = rep(sprintf("g%02d", 1:12), times = c(6, 14, 8, 12, 10, 10, 9, 11, 7, 13, 10, 10)),
  x = round(rnorm(n), 2), z = round(runif(n, 0.5, 4), 2), a = sample(c("hi", "lo", "mid"), n, TRUE),
  w = sample(1:3, n, TRUE), trials = sample(4:12, n, TRUE), time = round(runif(n, 1, 3), 1))
k <- as.integer(factor(d$g))
d$arm <- k %% 2
d$room <- paste(d$g, 1:n %% 2)
b0 <- rnorm(12, 0, 0.8)[k]
eta <- with(d, 0.5 * x + 0.3 * log(z) + 0.4 * (a == "lo") + b0)
d$y <- rbinom(n, 1, plogis(eta + 2 * b0))
d$s <- rbinom(n, d$trials, plogis(eta))
d$count <- rnbinom(n, mu = d$time * exp(0.6 * eta), size = 3)
d$size <- round(rgamma(n, 3, 3 / exp(0.4 * eta)), 3)
d$score <- round(eta + (0.4 * b0 + rnorm(12, 0, 0.6)[k]) * d$x + rnorm(n, 0, 0.6), 3)
new <- transform(d[c(3, 40, 77, 118), ], x = x + 0.5, z = z * 1.3)

plain <- function(x) if (is.matrix(x)) unname(unclass(x)) else unname(as.vector(x))
strict <- glm.control(epsilon = 1e-13, maxit = 200)
rhs <- "x + log(z) + a"
model <- function(y, offset = "") as.formula(paste(y, "~", rhs, offset))
exposure <- "+ offset(log(time))"

# The exact profile limit, by refitting with the coefficient as an offset.
profile_limits <- function(fit, cut) {
  X <- model.matrix(fit)
  base <- if (is.null(fit$offset)) 0 else fit$offset
  t(sapply(seq_len(ncol(X)), function(j) sapply(c(-1, 1), function(side) {
    rise <- function(b) glm.fit(X[, -j], fit$y, fit$prior.weights, etastart = fit$linear.predictors,
      offset = base + b * X[, j], family = fit$family, control = strict)$deviance - fit$deviance - cut
    uniroot(rise, coef(fit)[j] + c(0, 3 * side * sqrt(vcov(fit)[j, j])), tol = 1e-10)$root
  })))
}

describe <- function(fit) {
  scaled <- fit$family$family %in% c("gaussian", "Gamma")
  negbin <- inherits(fit, "negbin")
  link <- predict(fit, new, se.fit = TRUE)
  mean <- predict(fit, new, type = "response", se.fit = TRUE)
  types <- c("deviance", "pearson", "response", "working")
  hc <- paste0("HC", 0:3)
  out <- list(
    table = plain(coef(summary(fit))), loglik = c(logLik(fit)), aic = AIC(fit), bic = BIC(fit),
    deviance = fit$deviance, null_deviance = fit$null.deviance, df_resid = fit$df.residual,
    fitted = plain(fitted(fit))[1:8], residuals = sapply(types, function(t) plain(resid(fit, t))[1:8], simplify = FALSE),
    link = plain(cbind(link$fit, link$se.fit)), response = plain(cbind(mean$fit, mean$se.fit)),
    robust = sapply(hc, function(t) plain(sqrt(diag(vcovHC(fit, type = t)))), simplify = FALSE),
    cluster = sapply(hc, function(t) plain(sqrt(diag(suppressWarnings(vcovCL(fit, d$g, type = t))))), simplify = FALSE))
  if (negbin) return(out)
  dropped <- suppressWarnings(drop1(fit, test = if (scaled) "F" else "LRT"))
  cut <- if (scaled) qt(0.975, fit$df.residual)^2 * summary(fit)$dispersion else qchisq(0.95, 1)
  c(out, list(drop1 = plain(as.matrix(dropped[-1, c(1, 4, 5)])), profile = profile_limits(fit, cut)))
}

glms <- list(
  logit = glm(model("y"), binomial, d, control = strict),
  probit = glm(model("cbind(s, trials - s)"), binomial("probit"), d, control = strict),
  poisson = glm(model("count", exposure), poisson, d, control = strict),
  gaussian = glm(model("score"), gaussian, d, weights = w, control = strict),
  gamma = glm(model("size"), Gamma("log"), d, control = strict),
  negative_binomial = glm.nb(model("count", exposure), d, control = strict))
out <- list(data = d, new = new, glm = lapply(glms, describe))

smaller <- function(fit) update(fit, . ~ . - a - x)
out$anova <- list(
  logit = unlist(anova(smaller(glms$logit), glms$logit, test = "LRT")[2, c(3, 4, 5)], use.names = FALSE),
  gamma = unlist(anova(smaller(glms$gamma), glms$gamma, test = "F")[2, c(3, 5, 6)], use.names = FALSE))
out$gamma_shape <- gamma.shape(glms$gamma, it.lim = 50, eps.max = 1e-10)$alpha
out$interaction_drop1 <- rownames(drop1(glm(y ~ x * a + z, binomial, d)))[-1]

tight <- lmerControl(optimizer = "bobyqa", optCtrl = list(rhoend = 1e-10))
lmm <- lmer(score ~ x + arm + (x | g), d, REML = FALSE, control = tight)
modes <- ranef(lmm, condVar = TRUE)$g
given <- predict(lmm, new)
X <- model.matrix(lmm)
out$lmm <- list(
  coef = plain(fixef(lmm)), modes = plain(as.matrix(modes)),
  mode_sds = t(sqrt(apply(attr(modes, "postVar"), 3, diag))),
  given = plain(given), zero = plain(predict(lmm, new, re.form = NA)),
  residuals = plain(resid(lmm))[1:8],
  profile = plain(confint(lmm, quiet = TRUE, delta.cutoff = 1 / 40)),
  drop1 = plain(as.matrix(drop1(lmm, test = "Chisq")[-1, c(1, 3, 4)])),
  slope_test = anova(lmer(score ~ x + arm + (1 | g), d, REML = FALSE, control = tight), lmm)$Chisq[2],
  components = c(var(c(X %*% fixef(lmm))), mean(rowSums((X[, 1:2] %*% VarCorr(lmm)$g) * X[, 1:2])), sigma(lmm)^2))

quadrature <- glmer(y ~ x + arm + (1 | g), d, binomial, nAGQ = 25,
  control = glmerControl("bobyqa", tolPwrss = 1e-12, optCtrl = list(rhoend = 1e-10)))
modes <- ranef(quadrature, condVar = TRUE)$g
out$glmm <- list(
  coef = plain(fixef(quadrature)), sd = plain(getME(quadrature, "theta")), modes = modes[, 1],
  mode_sds = sqrt(c(attr(modes, "postVar"))), given = plain(predict(quadrature, new, type = "response")),
  zero = plain(predict(quadrature, new, type = "response", re.form = NA)),
  pearson = plain(resid(quadrature, "pearson"))[1:8], deviance = sum(resid(quadrature)^2),
  profile = plain(confint(quadrature, quiet = TRUE, delta.cutoff = 1 / 40)))

write_json(out, "results.json", digits = 10, auto_unbox = TRUE, dataframe = "columns")
