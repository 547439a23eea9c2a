# Writes designs.json: Rscript designs.R nassCDS.csv, in this folder, with DAAG::nassCDS as the file.
library(survey)
library(sandwich)
library(survival)
data(respiratory, package = "geepack")
crashes <- read.csv(commandArgs(TRUE))
crashes <- subset(crashes[seq(1, nrow(crashes), 5), ], weight > 0 & injSeverity <= 4)
crashes$weight <- crashes$weight / mean(crashes$weight)
crashes$psu <- sub(":.*", "", crashes$caseid)

slopes <- function(fit, jackknife = NULL) {
  at <- setdiff(names(coef(fit)), "(Intercept)")
  at <- at[!grepl("|", at, fixed = TRUE)]
  errors <- function(model) unname(sqrt(diag(vcov(model)))[at])
  list(coef = unname(coef(fit)[at]), linearised = errors(fit),
       jackknife = if (is.null(jackknife)) NA else errors(jackknife))
}
jackknifed <- function(design) {
  as.svrepdesign(design, type = if (design$has.strata) "JKn" else "JK1", mse = TRUE)
}
exact <- glm.control(epsilon = 1e-12)

respiratory$patient <- paste(respiratory$center, respiratory$id)
visits <- glm(outcome ~ center + treat + sex + age + baseline + visit, binomial, respiratory,
              control = exact)
errors <- function(...) unname(sqrt(diag(vcovCL(visits, respiratory$patient, ...))))[-1]

weighted <- svydesign(~1, weights = ~weight, data = crashes)
stratified <- svydesign(~1, strata = ~sex, weights = ~weight, data = crashes[1:200, ])
areas <- svydesign(~psu, weights = ~weight, data = crashes)
nested <- svydesign(~psu, strata = ~yearacc, weights = ~weight, nest = TRUE, data = crashes)
age <- function(design) svyglm(ageOFocc ~ frontal + deploy + seatbelt, design)
death <- function(design) {
  svyglm(dead == "dead" ~ frontal + seatbelt + ageOFocc, design, family = quasibinomial,
         control = exact)
}
injury <- function(design) {
  svyolr(ordered(injSeverity) ~ frontal + seatbelt + deploy, design, control = list(reltol = 1e-14))
}
both <- function(model, design) slopes(model(design), model(jackknifed(design)))

# The jackknife with one step of each refit, which is what `summary()` prints.
one_step <- function(formula, family, design) {
  full <- svyglm(formula, design, family = family, control = exact)
  steps <- suppressWarnings(withReplicates(jackknifed(design), function(w, data) {
    coef(glm.fit(model.matrix(full), full$y, w, coef(full), family = family, control = list(maxit = 1)))
  }))
  unname(SE(steps))[-1]
}
dying <- dead == "dead" ~ frontal + seatbelt + ageOFocc
counted <- injSeverity ~ frontal + seatbelt + ageOFocc
count <- function(design) svyglm(counted, design, family = quasipoisson, control = exact)

# VGAM gives the scores and information for survey's linearisation, and the steps.
classes <- function(design) {
  formula <- factor(injSeverity) ~ frontal + seatbelt + ageOFocc
  rows <- transform(design$variables, w = weights(design))
  fit <- VGAM::vglm(formula, VGAM::multinomial(refLevel = 1), rows, weights = w, epsilon = 1e-13)
  residuals <- (VGAM::depvar(fit) - VGAM::fitted(fit))[, -1]
  x <- model.matrix(formula, rows)
  scores <- do.call(cbind, lapply(seq_len(ncol(x)), function(term) x[, term] * residuals))
  linearised <- SE(svytotal(scores %*% VGAM::vcov(fit), design))
  steps <- suppressWarnings(withReplicates(jackknifed(design), function(w, data) {
    data$w <- w
    VGAM::coef(VGAM::vglm(formula, VGAM::multinomial(refLevel = 1), data[w > 0, ], weights = w,
                          coefstart = VGAM::coef(fit), maxit = 1, half.stepsizing = FALSE))
  }))
  slopes <- function(each) unname(each)[-seq_len(ncol(residuals))]
  list(coef = slopes(VGAM::coef(fit)), linearised = slopes(linearised), one_step = slopes(SE(steps)))
}

diabetic$w <- 1 + diabetic$id %% 7 / 2
eyes <- svydesign(~id, weights = ~w, data = diabetic)
blindness <- function(design) svycoxph(Surv(time, status) ~ trt + age + risk, design)

jsonlite::write_json(list(
  versions = sapply(c("survey", "sandwich", "survival", "VGAM"),
                    function(x) format(packageVersion(x))),
  respiratory = list(coef = unname(coef(visits))[-1], linearised = errors(type = "HC0"),
                     jackknife = errors(type = "HC3", cadjust = FALSE)),
  weighted = slopes(death(weighted)),
  stratified = both(age, stratified),
  nested_linear = both(age, nested),
  nested_logistic = c(both(death, nested), list(one_step = one_step(dying, quasibinomial(), nested))),
  count = c(both(count, nested), list(one_step = one_step(counted, quasipoisson(), nested))),
  nominal = classes(areas),
  nominal_rows = classes(svydesign(~1, weights = ~ sqrt(weight), data = crashes[1:300, ])),
  ordinal = both(injury, areas),
  cox = both(blindness, eyes)
), "designs.json", digits = NA, auto_unbox = TRUE, pretty = TRUE)
