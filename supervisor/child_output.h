/*
 * Carries a child's stdout and stderr into our log, a line at a time. Lines of stdout are relayed
 * as they are, and lines of stderr are logged as errors. Either is cut at LOG_LINE_MAX_BYTES.
 */
#pragma once

#include "runtime/loop/loop.h"

struct child_output;

/* Borrows `name`. The caller owns the two descriptors, and closes them once the child has them. */
int child_output_new(struct loop *loop, const char *name, int *stdout_fd, int *stderr_fd,
                     struct child_output **out, struct error *err);
void child_output_free(struct child_output *output);
DEFINE_RELEASE(child_output)

/* Without the loop: blocks, relaying, until both pipes are closed or `timeout_ms` has passed. */
void child_output_follow(struct child_output *output, int64_t timeout_ms);
/*
 * Once the child is gone: relays what the pipes still hold. An unfinished line of stdout is
 * dropped, because it would be half a log line.
 */
void child_output_finish(struct child_output *output);
/* The last line of stderr that was not blank, without a leading "sotto: "; or "". */
const char *child_output_last_error(const struct child_output *output);
