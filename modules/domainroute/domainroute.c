/* Turns peers into routes, which tell the gateway what to dial and admit, and keeps their health.
 */
#include "modules/domainroute/routes.h"
#include "modules/modules.h"
#include "runtime/base/alloc.h"
#include "runtime/module/reconciler.h"
#include "runtime/resource/kinds.h"
#include "runtime/service/peers.h"

struct domainroute {
    struct peers *peers;
    struct reconciler *reconciler;
    struct link_watch links;
};

static void on_change(struct reconciler *reconciler, UNUSED const struct docs *live,
                      const struct doc *doc)
{
    if (text_equal(doc->kind, KIND_PEER) || text_equal(doc->kind, KIND_ROUTE) ||
        text_equal(doc->kind, KIND_INVITATION))
        reconciler_wake(reconciler, doc->id);
}

static void on_link(void *reconciler, const char *domain)
{
    reconciler_wake(reconciler, domain);
}

/* An invitation's id is longer than any domain's name, so a key means one or the other. */
static void decide(void *arg, struct round *round)
{
    const struct domainroute *domainroute = arg;

    route_decide(round, peers_link_problem(domainroute->peers, round->key));
    invitation_decide(round);
}

static void destroy(void *arg)
{
    struct domainroute *domainroute = arg;

    link_watch_stop(&domainroute->links);
    reconciler_free(domainroute->reconciler);
    free(domainroute);
}

static int start(struct node *node, void **out_self, UNUSED struct error *err)
{
    static const struct reconciler_rules rules = { "domainroute", on_change, NULL, decide };
    struct domainroute *domainroute = NEW(struct domainroute);

    domainroute->peers = node->peers;
    domainroute->reconciler = reconciler_new(node, &rules, domainroute);
    link_watch_start(&domainroute->links, node->peers, on_link, domainroute->reconciler);
    node_on_destroy(node, "domainroute", destroy, domainroute);
    *out_self = domainroute->reconciler;
    return 0;
}

const struct module_type domainroute_module = { start, reconciler_check };
