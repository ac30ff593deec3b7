/* Exchanges job documents with other control planes. */
#include "modules/interconn/inbox.h"
#include "modules/interconn/outbox.h"
#include "modules/modules.h"

static int start(struct node *node, void **out_self, UNUSED struct error *err)
{
    *out_self = outbox_new(node);
    node_on_destroy(node, "interconn outbox", outbox_free, *out_self);
    node_on_destroy(node, "interconn inbox", inbox_free, inbox_new(node));
    return 0;
}

const struct module_type interconn_module = { start, outbox_check };
