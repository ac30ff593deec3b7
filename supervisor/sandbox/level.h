/* The ways to confine a pod. Each is a table of operations in a file of its own. */
#pragma once

#include "supervisor/sandbox/pod.h"

struct broker;
struct budget;
struct filter;
struct level;

/* What the warden has settled on, for all its pods. */
struct regime {
    const json_t *charter;
    const struct level *level;
    const struct level *image_level; /* for a pod with an image */
    char *oci_runtime;               /* the path of runc or crun, if images run under it */
    struct filter *filter;           /* NULL if the kernel has no seccomp */
    int landlock_abi;                /* 0 unless Landlock is in force */
    bool has_broker;
    uid_t uid; /* outside */
    gid_t gid;
};

/* A pod, as its keeper and the keeper's children see it. */
struct cell {
    const struct regime *regime;
    const struct level *level;
    struct pod_spec spec; /* with the ports that it was given; `has_siblings` only if it can work */
    int gateway_port;     /* if it shares the host */
    struct budget *budget;
    struct broker *broker; /* NULL for none */
};

/* A program that is about to run. */
struct entrant {
    const json_t *files;
    pid_t beside;                 /* the process whose files these are; 0 if they are its own */
    struct process_spec *process; /* `path` is still its first word */
};

struct level {
    int clone_flags; /* of the keeper */
    /*
     * In the warden: fails, with the reason, unless this machine allows the level. Otherwise it
     * fills in its part of the regime and of the protections.
     */
    int (*probe)(struct regime *regime, json_t *protections, struct error *err);
    /* In the keeper, first of all; NULL if there is nothing to do. */
    int (*begin)(const struct cell *cell, struct error *err);
    /* In the keeper, once its budget is open: makes the place. May be NULL too. */
    int (*build)(struct cell *cell, struct pod_network *network, struct error *err);
    /* In a child of the keeper, within the budget. What `process` then says is executed. */
    int (*admit)(const struct cell *cell, const struct entrant *entrant, struct error *err);
};

extern const struct level level_namespaces, level_landlock, level_none;
/* For images, in place of level_namespaces, whose probe it relies on. */
extern const struct level level_oci_runtime;

/* As fork, with the level's flags and without atfork handlers. */
pid_t level_fork(const struct level *level);
/* Notes in `protections` that one of them is missing. */
void level_note_lack(json_t *protections, const char *what, const char *why);

/* Chooses by the charter, which `regime` borrows. */
int regime_settle(const json_t *charter, struct regime *regime, json_t *protections,
                  struct error *err);
void regime_release(struct regime *regime);
