# The R side of glmnet.py. Every message is a length followed by that many doubles; a negative
# length announces the text of an error.
suppressMessages({
  library(Matrix)
  library(glmnet)
})
input <- file("stdin", "rb")
output <- file("/dev/stdout", "wb", raw = TRUE)
X <- y <- offset <- strengths <- fit <- NULL

receive <- function() {
  size <- readBin(input, "double")
  if (length(size) == 0) quit()
  readBin(input, "double", size)
}

hold_dense <- function() {
  size <- receive()
  X <<- matrix(receive(), size[1], size[2])
  0
}

hold_sparse <- function() {
  size <- as.integer(receive())
  rows <- as.integer(receive())
  starts <- as.integer(receive())
  X <<- new("dgCMatrix", Dim = size, i = rows, p = starts, x = receive())
  0
}

hold_response <- function() {
  y <<- receive()
  if (length(y) > nrow(X)) y <<- survival::Surv(head(y, nrow(X)), tail(y, nrow(X)))
  offset <<- receive()
  if (length(offset) == 0) offset <<- NULL
  0
}

timed_fit <- function(family, alpha, thresh, update, rows) {
  strengths <<- receive()
  response <- if (family %in% c("binomial", "multinomial")) factor(as.integer(y)) else y
  start <- Sys.time()
  fit <<- suppressWarnings(glmnet(
    X, response, family, offset = offset, alpha = alpha, lambda = strengths, standardize = FALSE,
    type.gaussian = update, type.multinomial = rows, cox.ties = "efron",
    # fdev and devmax switch off the early exits from the path.
    control = list(thresh = thresh, maxit = 1e9, fdev = 0, devmax = 1)
  ))
  as.numeric(Sys.time() - start, units = "secs")
}

# For each output and each of the last strengths: the intercept, then the coefficients.
solution <- function(wanted) {
  if (length(fit$lambda) < length(strengths)) stop("stopped before the last strength")
  last <- tail(seq_along(strengths), wanted)
  betas <- if (is.list(fit$beta)) fit$beta else list(fit$beta)
  intercepts <- matrix(if (is.null(fit$a0)) 0 else fit$a0, length(betas), length(strengths))
  unlist(lapply(seq_along(betas), function(k) {
    rbind(intercepts[k, last], as.matrix(betas[[k]][, last, drop = FALSE]))
  }))
}

# R loads code on first use, which should not slow a real fit.
for (toy in list(matrix(rnorm(80), 20), rsparsematrix(20, 4, 0.8))) {
  for (family in c("gaussian", "binomial", "poisson")) glmnet(toy, rep(0:1, 10), family, nlambda = 2)
}

repeat {
  expression <- parse(text = rawToChar(as.raw(receive())))
  tryCatch({
    answer <- as.double(eval(expression))
    writeBin(c(length(answer), answer), output)
  }, error = function(error) {
    text <- charToRaw(conditionMessage(error))
    writeBin(-as.double(length(text)), output)
    writeBin(text, output)
  })
  flush(output)
}
