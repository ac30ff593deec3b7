/* Takes each job through its states, from the store alone. */
#include "modules/controller/job_round.h"
#include "modules/modules.h"

static int start(struct node *node, void **out_self, UNUSED struct error *err)
{
    *out_self = reconciler_new(node, &controller_rules, NULL);
    node_on_destroy(node, "controller", reconciler_free, *out_self);
    return 0;
}

const struct module_type controller_module = { start, reconciler_check };
