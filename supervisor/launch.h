/* From fork to exec: gives a child what its spec names, and nothing else of ours. */
#pragma once

#include "supervisor/process.h"

struct launch {
    pid_t id; /* of the process, and of its group */
    int report_fd;
    int lifeline[2]; /* the kernel kills the group when either end is closed */
};

/* Returns as soon as the child exists and leads its group. */
int launch_start(const struct process_spec *spec, struct launch *out, struct error *err);
/* Once the child has ended: fails, with the reason, if it never got as far as its program. */
int launch_check(const struct launch *launch, struct error *err);
/* Cuts the lifeline, which kills what is left of the group. */
void launch_release(struct launch *launch);

/* Has the kernel kill a group when either end of a pipe is closed. Returns -1 with errno set. */
int launch_arm_lifeline(const int ends[2], pid_t group);
/* Closes this descriptor and every higher one. Async-signal-safe. */
void launch_close_from(int first);
