/* A keeper's descendants, as /proc shows them. Any of them may end, or fork, at any moment. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "runtime/base/error.h"

/* Returns whether to go on. */
typedef bool kin_visit_fn(void *arg, pid_t process, const pid_t *threads, size_t thread_count);

/* Visits each process below this one, parents first. One that moves meanwhile may be missed. */
int kin_visit(kin_visit_fn *visit, void *arg, struct error *err);

enum kin_choice {
    KIN_SIGNAL,
    KIN_PASS,
    KIN_PASS_BRANCH /* and all that is below it */
};
typedef enum kin_choice kin_choose_fn(void *arg, pid_t process);

/*
 * Signals the processes below this one that are chosen, and never a stranger who has since been
 * given one of their ids. Returns how many. It too may miss one that moves.
 */
size_t kin_signal(kin_choose_fn *choose, void *arg, int number);

/* Whether the process, or the process of this thread, is below this one. */
bool kin_includes(pid_t id);
/* Whether it is `ancestor`, or below it. */
bool kin_descends(pid_t id, pid_t ancestor);

/*
 * The sum of the numbers on those lines of /proc/ID/FILE that start with one of `keys`, which ends
 * in NULL; -1 if there is no such line.
 */
int64_t kin_sum(pid_t id, const char *file, const char *const *keys);
/* The same, for one key of /proc/ID/status, as in "PPid:". */
int64_t kin_status(pid_t id, const char *key);
