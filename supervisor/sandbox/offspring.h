/* For a subreaper or PID 1, whom every orphan below it falls to, however it has detached itself. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

typedef bool spare_fn(void *arg, pid_t child);

/* Kills and reaps every descendant, but for the children that `spare` names, and theirs. Blocks. */
void offspring_end_others(spare_fn *spare, void *arg);
/* The same, sparing none. It costs nothing if there are none. */
void offspring_end(void);
