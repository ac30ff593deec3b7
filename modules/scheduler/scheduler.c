/* Shares out the machines' capacity. It decides for all assignments at once, so under one key. */
#include "modules/modules.h"
#include "modules/scheduler/reservation.h"

static int start(struct node *node, void **out_self, UNUSED struct error *err)
{
    *out_self = reconciler_new(node, &scheduler_rules, NULL);
    node_on_destroy(node, "scheduler", reconciler_free, *out_self);
    return 0;
}

const struct module_type scheduler_module = { start, reconciler_check };
