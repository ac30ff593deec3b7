/* One cgroup of either version, known by its folder. Failures return -1 with errno set. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "runtime/base/buf.h"

/* Close-on-exec. */
int group_open(const char *group, const char *file, int flags);
int group_write(const char *group, const char *file, const char *format, ...) PRINTF(3, 4);
/* Reads a file afresh from its start. The text is empty on failure, and valid while `text` is. */
char *group_read_fd(int fd, struct buf *text);
char *group_read(const char *group, const char *file, struct buf *text);
/* The number after `key` at the start of a line, as in "oom_kill "; "" gives the first. Else -1. */
int64_t group_number(int fd, const char *key);

/* Kills what is in it and in the groups directly below it, and removes them. Waits a second at
 * most. */
void group_remove(const char *group);
