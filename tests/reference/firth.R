# Writes firth.json. Run from the repository's root, with brglm2 and jsonlite.
library(brglm2)
d <- read.csv("tests/data/cases/inputs/separation_joint.csv")
fit <- function(link, type) {
  m <- glm(y ~ x1 + x2, binomial(link), d, method = "brglmFit", type = type, epsilon = 1e-11, maxit = 5000)
  list(coef = unname(coef(m)), se = unname(sqrt(diag(vcov(m)))), loglik = c(logLik(m)))
}
found <- list(logit = fit("logit", "AS_mean"), probit = fit("probit", "MPL_Jeffreys"))
jsonlite::write_json(found, "tests/reference/firth.json", digits = NA, auto_unbox = TRUE, pretty = TRUE)
