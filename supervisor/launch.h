/* From fork to exec: gives a child what its spec names, and nothing else of ours. */
#pragma once

#include "supervisor/process.h"

struct launch {
    pid_t id; /* of the process, and of its group */
    int report_fd;
    char *path, *folder;
};

/* Returns as soon as the child exists and leads its group. */
int launch_start(const struct process_spec *spec, struct launch *out, struct error *err);
/* Once the child has ended: fails, with the reason, if it never got as far as its program. */
int launch_check(const struct launch *launch, struct error *err);
/* Does nothing to the child. */
void launch_release(struct launch *launch);
