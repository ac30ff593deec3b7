/* Exchanges job documents with other control planes, and on a master with its lites. */
#include "modules/interconn/inbound.h"
#include "modules/modules.h"
#include "runtime/mail/inbox.h"
#include "runtime/mail/outbox.h"

static int start(struct node *node, void **out_self, UNUSED struct error *err)
{
    *out_self = outbox_new(node, &inbound_rules);
    node_on_destroy(node, "interconn outbox", outbox_free, *out_self);
    node_on_destroy(node, "interconn inbox", inbox_free, inbox_new(node, &inbound_rules));
    return 0;
}

const struct module_type interconn_module = { start, outbox_check };
