/*
 * A pod's limits on memory, CPU and processes: cgroups below our own where we may write them, else
 * rlimits and a watch by the keeper. The keeper itself stays outside the limits.
 */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "runtime/base/error.h"

/* 0 for none. */
struct budget_limits {
    int64_t cpu_milli, memory_bytes;
    int64_t processes; /* and threads */
};

struct budgets;
struct budget;

/* In the warden. */

/*
 * Finds what we may use, given CGROUP_MEMBERSHIP and CGROUP_MOUNT, and removes the groups that dead
 * nodes left. With cgroup v2 it may move `node` and its descendants into a group below their own.
 * It holds up to three descriptors, which a keeper should close.
 */
struct budgets *budgets_new(const char *membership, const char *mount, pid_t node);
/* Removes every group, and kills what is still in one. Free each budget first. Accepts NULL. */
void budgets_free(struct budgets *budgets);
/* "cgroup2", "cgroup1" or "rlimits". */
const char *budgets_kind(const struct budgets *budgets);
/* Why there are no cgroups; NULL if there are. */
const char *budgets_lack(const struct budgets *budgets);

/* Before making the keeper. It holds no descriptor. */
int budget_new(struct budgets *budgets, const struct budget_limits *limits, struct budget **out,
               struct error *err);
/* Once the keeper has ended. Kills what is still in its groups, and removes them. Accepts NULL. */
void budget_free(struct budget *budget);

/* In the keeper, on its copy. It must be PID 1 or a subreaper, and keep a /proc that shows it. */

/* While it still has the host's files, user and cgroup namespace. Descriptors are close-on-exec. */
int budget_open(struct budget *budget, struct error *err);
/* As fork, but without atfork handlers. The child must call budget_enter before anything else. */
pid_t budget_fork(struct budget *budget);
int budget_enter(const struct budget *budget, struct error *err);

/* When this is readable, call budget_check. -1 if there is nothing to watch. */
int budget_fd(const struct budget *budget);
/*
 * Also call it before reporting that a program has ended. If it fails, kill the pod and report the
 * error: ERROR_LIMIT for memory, with the limit and the peak; ERROR_REFUSED for processes.
 */
int budget_check(struct budget *budget, struct error *err);
