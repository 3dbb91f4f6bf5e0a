# What the scripts share: the files of doubles in the working folder.
need <- function(package) if (!suppressMessages(require(package, character.only = TRUE))) quit(status = 3)
numbers <- function(name) readBin(name, "double", file.size(name) / 8)
answer <- function(time, values) writeBin(c(time[["elapsed"]], as.vector(values)), "answer")
y <- numbers("y")
