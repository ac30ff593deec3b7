/* The system calls that a pod's programs may not make: a seccomp filter. */
#pragma once

#include <stdbool.h>

#include "runtime/base/error.h"

struct filter_spec {
    /* The pod has no namespaces, so the filter also closes what Landlock leaves open. */
    bool shares_host;
    int landlock_abi; /* in force, if it shares the host */
    /* If it shares the host: a broker answers some calls, which would otherwise be denied. */
    bool has_broker;
    /* Instead of all the above: it is no pod, but a helper of ours that only reads and writes. */
    bool only_files;
};

struct filter;

/* Whether this process could load such a filter. It tries one in a child, and reaps that. */
int filter_probe(bool has_broker, struct error *err);

/* Takes about a millisecond, so do it once. */
int filter_compile(const struct filter_spec *spec, struct filter **out, struct error *err);
/* Accepts NULL. */
void filter_free(struct filter *filter);
DEFINE_RELEASE(filter)

/*
 * Sets no-new-privileges, and binds this thread and its descendants for good. `listener_fd` gets
 * what broker_enlist takes, or -1 if the filter has no broker.
 */
int filter_load(const struct filter *filter, int *listener_fd, struct error *err);

struct rule;

struct rule_sink {
    void (*add)(void *arg, const struct rule *rule);
    void *arg;
};

/*
 * For an OCI runtime, which compiles a filter itself: the rules; and what no rule can say, that
 * calls newer than those that were reviewed do not exist. That is loaded as filter_load does.
 */
void filter_list_rules(const struct filter_spec *spec, const struct rule_sink *sink);
int filter_load_ceiling(struct error *err);
