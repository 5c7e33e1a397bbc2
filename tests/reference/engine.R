# Writes engine.json. Run from the repository's root, with lme4 2, MASS and jsonlite.
library(lme4)
tight <- glmerControl(tolPwrss = 1e-12, optimizer = "bobyqa", optCtrl = list(rhoend = 1e-9, maxfun = 1e5))
sds <- function(m) unname(unlist(lapply(VarCorr(m), attr, "stddev")))
mixed <- function(m) list(coef = unname(fixef(m)), se = unname(sqrt(diag(as.matrix(vcov(m))))), sd = sds(m), loglik = c(logLik(m)))
plain <- function(m) list(coef = unname(coef(m)), se = unname(sqrt(diag(vcov(m)))), loglik = c(logLik(m)))
exact <- glm.control(epsilon = 1e-14, maxit = 200)

set.seed(1)
n <- 120
d <- data.frame(x = round(runif(n), 3), z = round(rnorm(n), 3), w = sample(1:3, n, TRUE), o = round(runif(n, 0, 0.2), 3))
d$binary <- rbinom(n, 1, plogis(d$x - 0.5 + d$z))
d$count <- rnbinom(n, mu = 3 + 4 * d$x, size = 3)
d$positive <- round(rgamma(n, 5, 5 / (2 + d$x)), 3)
write.csv(d, "tests/data/glm.csv", row.names = FALSE)
glms <- list()
for (case in list(
  c("binary", "binomial", "cloglog"), c("count", "poisson", "identity"), c("count", "poisson", "sqrt"),
  c("positive", "Gamma", "inverse"), c("positive", "gaussian", "log")
)) {
  family <- do.call(case[2], list(link = case[3]))
  m <- glm(reformulate(c("x", "z", "offset(o)"), case[1]), family, d, weights = w, control = exact)
  glms[[length(glms) + 1]] <- c(list(y = case[1], family = tolower(case[2]), link = case[3]), plain(m))
}
nb <- MASS::glm.nb(count ~ x + z + offset(o), d, weights = w, control = exact)
glms[[length(glms) + 1]] <- c(list(y = "count", family = "negative_binomial", link = "log", theta = nb$theta), plain(nb))

herds <- cbind(incidence, size - incidence) ~ period + (1 | herd)
write.csv(transform(toenail, y = as.integer(outcome != "none or mild"), treated = as.integer(treatment) - 1)[c("patientID", "y", "treated", "time")], "tests/data/toenail.csv", row.names = FALSE)
nails <- read.csv("tests/data/toenail.csv")
jsonlite::write_json(list(
  glms = glms,
  cbpp_probit = mixed(glmer(herds, cbpp, binomial("probit"), control = tight)),
  cbpp_3_nodes = mixed(glmer(herds, cbpp, binomial, nAGQ = 3, control = tight)),
  toenail = mixed(glmer(y ~ treated * time + (1 | patientID), nails, binomial, nAGQ = 100, control = tight)),
  sleep_reml = mixed(lmer(Reaction ~ Days + (Days | Subject), sleepstudy, control = lmerControl(optimizer = "bobyqa"))),
  penicillin_reml = mixed(lmer(diameter ~ 1 + (1 | plate) + (1 | sample), Penicillin, control = lmerControl(optimizer = "bobyqa")))
), "tests/reference/engine.json", digits = NA, auto_unbox = TRUE, pretty = TRUE)
