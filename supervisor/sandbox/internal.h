/* What the node's parts of the sandbox know of each other: sandbox.c, pod.c and their helpers. */
#pragma once

#include "runtime/base/map.h"
#include "supervisor/restart.h"
#include "supervisor/sandbox/courier.h"
#include "supervisor/sandbox/pod.h"

struct sandbox {
    struct sandbox_spec spec;
    json_t *charter, *protections;
    struct courier *courier; /* to the warden that runs, or to the next; NULL if there is none */
    int far_fd;              /* until that one is started */
    struct process *warden;
    struct timer spawn;
    struct restart_record record;
    int64_t spawned_ms;
    bool has_answered;
    struct error refusal; /* of the present warden; its message is empty unless it has refused */
    struct map ports;     /* of the host, as text: those given to pods */
};

/* A pod's share of the host's network, where it has none of its own. */
struct host_share {
    int holders[POD_MAX_PORTS]; /* bound sockets that keep its ports for it */
    size_t holder_count, port_count;
    int gateway_fd, gateway_port;
    char *proxy_url;
};

struct pod {
    struct sandbox *sandbox;
    const struct pod_events *events;
    void *arg;
    struct courier *courier; /* NULL once it has ended */
    bool has_gateway, shares_host, is_open, is_stopping, is_awaited;
    uint32_t address;
    int ports[POD_MAX_PORTS];
    size_t port_count;
    struct host_share share;

    int64_t last_id;
    LIST_HEAD(, program) programs;
    LIST_HEAD(, pod_dial) dials; /* that wait for a socket */

    int64_t overdue_ms;
    struct timer overdue;
    struct soon ending;
    struct error *failure;
};

/* Takes `body`. Does nothing once the pod has ended. */
void pod_tell(struct pod *pod, json_t *body);

/* Chooses the pod's ports, and opens its gateway's. */
int host_share_open(struct pod *pod, struct error *err);
/* Lets a program bind the ports without SO_REUSEADDR. No other pod is given them. */
void host_share_let_go(struct host_share *share);
void host_share_close(struct pod *pod);

/* These two call a callback, which may free the pod. */
void program_take_exit(struct pod *pod, const json_t *body);
/* Reports one program that the keeper never will. False if there is none. */
bool program_abandon_one(struct pod *pod);

void pod_dial_take_socket(struct pod *pod, struct message *message);
/* Once the pod has ended. */
void pod_dial_fail_all(struct pod *pod);
