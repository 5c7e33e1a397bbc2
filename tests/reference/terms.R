# Writes terms.json: term tests, an unstructured covariance and R2, on R's own data sets.
# Run from this folder: Rscript terms.R
suppressMessages({library(lmerTest); library(nlme); library(emmeans); library(jsonlite)})
tight <- lmerControl(optimizer = "bobyqa", optCtrl = list(rhoend = 1e-10))
growth <- as.data.frame(Orthodont)
growth$visit <- factor(growth$age)
uneven <- growth[-seq(3, 108, by = 7), ]
type3 <- function(d) {
  table <- anova(lmer(distance ~ visit * Sex + (1 | Subject), d, control = tight), type = 3)
  unname(as.matrix(table[c("F value", "NumDF", "DenDF", "Pr(>F)")]))
}

unstructured <- gls(distance ~ visit * Sex, growth, corSymm(form = ~ 1 | Subject), varIdent(form = ~ 1 | visit))

# warpbreaks without the cell (A, L), so that only part of each term can be tested.
holed <- subset(warpbreaks, !(wool == "A" & tension == "L"))
cells <- lm(breaks ~ wool * tension, holed)
joint <- as.data.frame(joint_tests(cells))[1:3, ]

weights <- 1 + seq_len(54) %% 3

write_json(list(
  balanced = type3(growth),
  uneven = type3(uneven),
  unstructured = list(aic = AIC(unstructured), se = unname(sqrt(diag(vcov(unstructured))))),
  holed = list(df = joint$df1, statistic = joint$F.ratio, interaction = anova(cells)$`F value`[3]),
  r2 = c(
    summary(lm(breaks ~ wool * tension, warpbreaks))$r.squared,
    summary(lm(breaks ~ wool * tension, warpbreaks, weights = weights))$r.squared,
    summary(lm(breaks ~ 0 + wool, warpbreaks))$r.squared
  )
), "terms.json", digits = 10, auto_unbox = TRUE)
