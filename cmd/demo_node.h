/* A real node that the demo runs as its child: on loopback, on a free port, and with no API port.
 */
#pragma once

#include "cmd/client.h"
#include "supervisor/process.h"

/* Zeroed, it holds nothing. */
struct demo_node {
    const char *domain;
    struct paths paths;
    struct client *client;
    struct process *process;
    bool exited;
    struct process_exit exit;
};

/* `controllers_mode` may be NULL. */
int demo_node_start(struct demo_node *node, struct reaper *reaper, const char *root,
                    const char *controllers_mode, struct error *err);
int demo_node_await_ready(struct demo_node *node, struct loop *loop, struct error *err);
/* Stops the node, and waits for it. */
void demo_node_release(struct demo_node *node);
