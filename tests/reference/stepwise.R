# Writes tests/data/step_mixed.csv and tests/reference/stepwise.json. Run from the repository's root.
set.seed(4)
n <- 120
d <- data.frame(x1 = rnorm(n), x2 = rnorm(n), x4 = 1e4 * rexp(n), f = sample(letters[1:3], n, TRUE), g = sample(c("u", "v"), n, TRUE))
d$x3 <- d$x1 + d$x2 + rnorm(n, sd = 0.9) # enters first, and leaves once x1 and x2 are in
d$twin <- d$x1 - d$x2
d$exposure <- runif(n, 1, 3)
d$w <- sample(1:3, n, TRUE)
eta <- with(d, 0.8 * x1 + 0.8 * x2 + 0.7 * (f == "b") - 0.6 * x1 * (g == "v") * (f == "c") + 0.6 * x2 * (g == "v") - 0.4)
d$event <- rbinom(n, 1, plogis(1.6 * eta))
d$count <- rpois(n, d$exposure * exp(eta / 2))
d$level <- eta + rnorm(n)
d$cost <- rgamma(n, 4, 4 / exp(eta / 2))
d$spread <- MASS::rnegbin(n, 3 * exp(eta / 2), 3)
write.csv(d, "tests/data/step_mixed.csv", row.names = FALSE)
d <- read.csv("tests/data/step_mixed.csv")
scope <- "x1 + x2 + x3 + x4 + f + g + x1:f + x2:g + f:g"

select <- function(response, family, link, start = "null", direction = "both", criterion = "aic", keep = NULL,
                   terms = scope, fixed = "1", weighted = FALSE, rows = rep(TRUE, n), epsilon = 1e-12) {
  part <- d[rows, ]
  part$used <- if (weighted) part$w else 1
  lower <- paste(c(fixed, keep), collapse = " + ")
  upper <- paste(fixed, "+", terms)
  model <- as.formula(paste(response, "~", if (start == "full") upper else lower))
  control <- glm.control(epsilon, 200)
  first <- if (family == "negative_binomial") MASS::glm.nb(model, part) else
    glm(model, get(sub("gamma", "Gamma", family))(link), part, used, control = control)
  fit <- step(first, list(lower = as.formula(paste("~", lower)), upper = as.formula(paste("~", upper))),
              direction = direction, k = if (criterion == "bic") log(nrow(part)) else 2, trace = 0)
  list(formula = paste(response, "~", upper), family = family, link = link, start = start, direction = direction,
       criterion = criterion, keep = I(as.character(keep)), weighted = weighted, rows = I(which(rows) - 1),
       terms = I(attr(terms(fit), "term.labels")), steps = I(as.character(fit$anova$Step[-1])), aic = AIC(fit),
       fitted = unname(head(fitted(fit), 3)))
}

cases <- list(
  logit = select("event", "binomial", "logit"),
  full = select("event", "binomial", "logit", "full"),
  forward = select("event", "binomial", "logit", direction = "forward"),
  backward = select("event", "binomial", "logit", "full", "backward"),
  bic = select("event", "binomial", "logit", criterion = "bic"),
  keep = select("event", "binomial", "logit", keep = "x4"),
  weights = select("event", "binomial", "logit", weighted = TRUE),
  aliased = select("event", "binomial", "logit", "full", terms = sub("x4", "twin", scope), epsilon = 1e-8), # it sets the rank tolerance too
  probit = select("event", "binomial", "probit"),
  cauchit = select("event", "binomial", "cauchit"),
  poisson = select("count", "poisson", "log", fixed = "offset(log(exposure))"),
  gaussian = select("level", "gaussian", "identity", weighted = TRUE),
  gamma = select("cost", "gamma", "log"),
  negative_binomial = select("spread", "negative_binomial", "log")
)
splits <- lapply(1:12, function(i) select("event", "binomial", "logit", rows = sample(n) <= 100))
# Here step() misjudges dropping g, as it does not recode f. So fit every subset.
subsets <- unlist(lapply(1:5, combn, x = c("g", "f", "x1", "x2", "x4"), simplify = FALSE), recursive = FALSE)
aic <- sapply(subsets, function(terms) AIC(glm(reformulate(terms, "level", FALSE), gaussian, d)))
no_intercept <- list(terms = subsets[[which.min(aic)]], aic = min(aic))
jsonlite::write_json(list(cases = cases, splits = splits, no_intercept = no_intercept), "tests/reference/stepwise.json", digits = 12, auto_unbox = TRUE)
