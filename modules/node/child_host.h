/* The main process's end of the controllers child: it serves the store and the links to it. */
#pragma once

#include "runtime/module/node.h"

struct child_host;

/* Registers its own destroy function. Borrows the strings of `argv`. */
int child_host_start(struct node *node, char *const *argv, int oom_score, struct child_host **out,
                     struct error *err);
void child_host_send_log_level(struct child_host *host);
