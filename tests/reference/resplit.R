# Writes tests/reference/resplit.json, after stepwise.R. Run from the repository's root.
library(glmnet)
set.seed(5)
d <- read.csv("tests/data/step_mixed.csv")
scope <- ~ x1 + x2 + x3 + x4 + f + g + x1:f + x2:g + f:g
X <- model.matrix(scope, d)[, -1]
splits <- t(replicate(6, sample(c(rep(0, 30), rep_len(1:5, 90)))))

scored <- function(p, train) {
  y <- d$event
  levels <- sort(unique(p[train]))
  cuts <- (levels[-1] + levels[-length(levels)]) / 2
  errors <- sapply(cuts, function(cut) sum((p[train] > cut) != y[train]))
  cut <- cuts[order(errors, abs(cuts - 0.5))[1]]
  gaps <- outer(p[!train & y == 1], p[!train & y == 0], "-")
  c(error = mean((p[!train] > cut) != y[!train]), auc = mean((gaps > 0) + (gaps == 0) / 2),
    sensitivity = mean(p[!train & y == 1] > cut), specificity = mean(p[!train & y == 0] <= cut))
}

methods <- list(
  lasso = function(train, folds) {
    # Given the lambdas, cv.glmnet fits each fold at them; otherwise it interpolates from the fold's own path.
    cv <- function(...) cv.glmnet(X[train, ], d$event[train], family = "binomial", foldid = folds[train], control = list(thresh = 1e-14), ...)
    fit <- cv(lambda = cv()$lambda)
    drop(predict(fit, X, s = "lambda.min", type = "response"))
  },
  stepwise = function(train, folds) {
    part <- d[train, ]
    predict(step(glm(event ~ 1, binomial, part), scope, trace = 0), d, type = "response")
  },
  glm = function(train, folds) predict(glm(update(scope, event ~ .), binomial, d[train, ]), d, type = "response")
)
scores <- lapply(methods, function(f) as.data.frame(t(apply(splits, 1, function(s) scored(f(s > 0, s), s > 0)))))

tests <- lapply(list(rnorm(12, 0.3), round(rnorm(60, 0.2), 1)), function(x) {
  list(differences = x, p_paired_t = t.test(x)$p.value, p_wilcoxon = wilcox.test(x)$p.value,
       p_corrected = 2 * pt(-abs(mean(x)) / sqrt(var(x) * (1 / length(x) + 40 / 99)), length(x) - 1))
})
jsonlite::write_json(list(splits = splits, scores = scores, tests = tests), "tests/reference/resplit.json", digits = 12, auto_unbox = TRUE)
