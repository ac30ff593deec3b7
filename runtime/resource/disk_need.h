/* What a node and its tasks need of their disks, as far as can be known before an engine runs. */
#pragma once

#include "runtime/config/paths.h"
#include "runtime/store/docs.h"

/*
 * Fails with ERROR_DISK_FULL if the disk of the store, of the tables or of the work folders is
 * full. `who` is as for disk_check.
 */
int disks_check(const struct paths *paths, const char *who, struct error *err);
/* The same, or if the copies of its inputs that `domain` must make for a task cannot fit. */
int task_check_disks(const struct paths *paths, const struct docs *tables, const json_t *task,
                     const char *domain, struct error *err);
/* Fails likewise if the largest result that a built-in app could give would not fit. */
int task_check_largest_result(const struct paths *paths, const struct docs *tables,
                              const json_t *task, const char *domain, struct error *err);
