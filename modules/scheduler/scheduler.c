/* Shares out the node's capacity. It decides for all assignments at once, so under one key. */
#include "modules/modules.h"
#include "modules/scheduler/reservation.h"
#include "runtime/module/reconciler.h"
#include "runtime/resource/kinds.h"

static void on_change(struct reconciler *reconciler, UNUSED const struct docs *live,
                      const struct doc *doc)
{
    if (text_equal(doc->kind, KIND_ASSIGNMENT))
        reconciler_wake(reconciler, "capacity");
}

static void decide(void *arg, struct round *round)
{
    const struct node *node = arg;

    reservation_decide(round, node->config->max_replicas ? node->config->max_replicas : 64);
}

static int start(struct node *node, void **out_self, UNUSED struct error *err)
{
    static const struct reconciler_rules rules = { "scheduler", on_change, NULL, decide };

    *out_self = reconciler_new(node, &rules, node);
    node_on_destroy(node, "scheduler", reconciler_free, *out_self);
    return 0;
}

const struct module_type scheduler_module = { start, reconciler_check };
