# Writes design.json: R's model matrices on training and new rows, and lme4's random-effect structures.
# Run from this folder: Rscript design.R
suppressMessages({library(splines); library(lme4); library(jsonlite)})
set.seed(1)
rows <- function(n, spread) data.frame(
  y = rbinom(n, 1, 0.5), x = round(rnorm(n, 0, spread), 2), z = round(runif(n, 0.5, 3 * spread), 2),
  year = 2000 + sample(0:(20 * spread), n, TRUE), k = sample(rep_len(c(1, 2, 10), n)),
  a = sample(rep_len(c("north", "East", "south"), n)), b = sample(rep_len(c("u", "v"), n)),
  flag = sample(rep_len(c(TRUE, FALSE), n)), `my dose` = round(runif(n), 2),
  x.1 = pmax(0, round(rnorm(n, 0, spread), 1)), check.names = FALSE)
train <- rows(18, 1)
new <- rows(4, 3)

written <- c(
  "1", ".", ". - x - a", "a * b", "a:b", "a:b - 1", "0 + x + a + b", "x:a", "a/x", "a/b/x", "x %in% a",
  "(a + x)/b", "(a + b + x)^2", "(x + z + b)^3 - x:z", "b + a:b", "x:z + a:x", "-1 + x:a + b", "x - 1 + 1",
  "(x + z) * (b + flag)", "flag", "0 + flag:x", "factor(k) * x", "as.factor(k)", "C(factor(k))",
  "relevel(factor(a), ref = 'south')", "relevel(factor(k), '10')", "factor(k, levels = c(10, 1, 2))",
  "factor(b, levels = c('v', 'u'), labels = c('hi', 'lo'))", "I(x^2) + I(x**3) + I(-x^2) + I(2^-x) + I(x/z*2)",
  "I(k %% 3) + I(year %/% 7) + I(x - z - 1e5) + I(x * 0.0001) + I(z^0.5^2)",
  "log(z) + log2(z) + log10(z) + log1p(z) + exp(x) + sqrt(z) + abs(x) + log(z, base = 3)",
  "I(x > 0) + I(x > 0 & z <= 2 | !flag) + I(a == 'north') + I(a != 'East') + I(k %in% c(1, 10)) + (z > 2)",
  "ifelse(x > 0, x, 0) + ifelse(flag, 'yes', 'no') + ifelse(x > 0, TRUE, flag) + as.numeric(flag)",
  "pmin(x, 1) + pmax(x, z) + floor(x) + ceiling(z) + round(z) + sin(x)",
  "scale(x) + scale(z, scale = FALSE) + scale(year, center = FALSE) + scale(k, center = 2, scale = 3)",
  "poly(x, 3)", "poly(year, degree = 4)", "poly(x, 1) + poly(z, 2, raw = TRUE)", "poly(x, 2) * b",
  "poly(x, 2):poly(z, 2)", "bs(x)", "bs(x, df = 5)", "bs(x, 4, degree = 1)", "bs(x, df = 5, intercept = TRUE)",
  "bs(z, knots = c(2, 1), Boundary.knots = c(0, 4), degree = 2)", "bs(x.1, df = 7)", "ns(x.1, df = 5)",
  "ns(x)", "ns(x, 2)", "ns(year, df = 4)", "ns(x, df = 4, intercept = TRUE)", "ns(log(z), 3):b",
  "ns(z, knots = 1:2, Boundary.knots = c(0.8, 2.5))", "ns(x, 3, Boundary.knots = c(-1, 1))",
  "`my dose` * b + log(`my dose` + 1) + x.1", "x + offset(log(z)) + offset(k)")
term <- function(depth) {
  if (depth == 0 || runif(1) < 0.2) return(sample(c("a", "b", "flag", "x", "z"), 1))
  paste0("(", term(depth - 1), sample(c(" + ", " + ", ":", ":", " * ", "/", " %in% "), 1), term(depth - 1), ")")
}
drawn <- replicate(40, paste0(term(2), " + ", term(1), sample(c("", " - 1", " - b", " - a:x"), 1)))

fixed <- function(side, count) {
  frame <- model.frame(as.formula(paste("y ~", side)), train)
  layout <- terms(frame)
  X <- model.matrix(layout, frame)
  fresh <- model.frame(layout, new, xlev = .getXlevels(layout, frame))
  list(formula = paste("y ~", side), columns = I(colnames(X)), terms = I(attr(layout, "term.labels")),
       assign = I(attr(X, "assign")), X = unname(X[seq_len(count), , drop = FALSE]),
       new = unname(model.matrix(layout, fresh)[, , drop = FALSE]), offset = model.offset(fresh))
}
random <- function(side) {
  loose <- lmerControl(check.nobs.vs.nlev = "ignore", check.nobs.vs.nRE = "ignore")
  parts <- lFormula(as.formula(paste("y ~", side)), train, control = loose)$reTrms
  list(formula = paste("y ~", side), groups = sapply(names(parts$flist), simplify = FALSE, function(name) list(
    levels = levels(parts$flist[[name]]), codes = as.integer(parts$flist[[name]]) - 1,
    effects = I(unlist(parts$cnms[names(parts$cnms) == name], use.names = FALSE)),
    blocks = I(unname(lengths(parts$cnms[names(parts$cnms) == name]))))))
}
bars <- c("(1 | a/b/k)", "(1 | a:b)", "(1 | a:b/k)", "(x | a) + (0 + b | k)", "(x * b | a)", "(1 | a + k)")
cases <- c(lapply(written, fixed, 6), lapply(drawn, fixed, 2))

# Every combination of known and missing values. Level 0 of k occurs only in a row that has no response.
gaps <- expand.grid(p = c(TRUE, FALSE, NA), q = c(FALSE, NA, TRUE), u = c(1, NA, 4), a = c("s", "e", NA),
                    stringsAsFactors = FALSE)
gaps <- transform(gaps, y = c(NA, rbinom(80, 1, 0.5)), x = round(rnorm(81), 2), k = c(0, sample(c(1, 2, 10), 80, TRUE)))
tolerant <- c(
  "ifelse(p, u, 0)", "ifelse(p, u, x)", "ifelse(no = u, yes = x, test = q)", "ifelse(p, a, 'none')",
  "ifelse(p, q, FALSE)", "ifelse(p, log(u), ifelse(q, -u, 7))", "ifelse(p, u, 0) + q", "ifelse(p, u, 0) + u",
  "ifelse(u > 2 | a == 's', x, 0)", "x + offset(ifelse(p, u, 0))", "I(ifelse(p, u, 0) * x)", "I(p | q)", "I(p & q)",
  "I(!(p & q) | u > 2)", "I(p | q | u > 2 | a == 'e')", "I(u & x > 0)", "x:I(p | x > 0)", "I(u %in% c(0, 4))",
  "I(a %in% 's')", "I(!a %in% c('s', 'z'))", "I(p %in% FALSE)", "I(p %in% 1)", "I(u %in% TRUE)", "I(u %in% '4')",
  "I((u + 1) %in% 1:2)", "I((p & q) %in% TRUE)", "I((k * 0.1 + 0.2) %in% c(0.3, 1.2))", "factor(ifelse(p, u, 0))",
  "relevel(factor(a), 2)", "relevel(factor(k), ref = 3)", "relevel(factor(k), '2')",
  "relevel(relevel(factor(k), 4), 3)")
incomplete <- function(side) {
  frame <- model.frame(as.formula(paste("y ~", side)), gaps, drop.unused.levels = TRUE)
  X <- model.matrix(terms(frame), frame)
  list(formula = paste("y ~", side), rows = as.integer(rownames(frame)) - 1, columns = I(colnames(X)),
       X = unname(X[, -1, drop = FALSE]), offset = model.offset(frame))
}
json <- function(value) toJSON(value, digits = I(13), auto_unbox = TRUE, null = "null", na = "null",
                               dataframe = "columns")
lines <- function(items) paste0("[\n", paste(sapply(items, json), collapse = ",\n"), "\n]")
writeLines(sprintf('{"train": %s,\n"new": %s,\n"fixed": %s,\n"random": %s,\n"gaps": %s,\n"incomplete": %s}',
                   json(train), json(new), lines(cases), lines(lapply(bars, random)), json(gaps),
                   lines(lapply(tolerant, incomplete))), "design.json")
