sotto_library(sotto_supervisor . sotto_runtime)
