/* Says what this machine can hold, and runs the replicas that are started on it. */
#include "modules/agent/capacity.h"
#include "modules/agent/janitor.h"
#include "modules/agent/replica.h"
#include "modules/agent/workspace.h"
#include "modules/modules.h"
#include "runtime/base/alloc.h"
#include "runtime/base/secret.h"

#define RUN_ID_BYTES 8

struct launched {
    struct agent *agent;
    char *id;
    struct replica *replica;
};

struct agent {
    struct engines engines; /* first, so that one pointer is both */
    struct node *node;
    struct hex run_id;
    struct map launched;
    struct reconciler *reconciler;
    struct sweeper *sweeper;
    struct janitor *janitor;
    struct call registration;
};

static struct launched *find(struct engines *engines, const char *id)
{
    return map_get(&((struct agent *)engines)->launched, id);
}

static const struct replica_status *status(struct engines *engines, const char *id)
{
    struct launched *launched = find(engines, id);

    return launched ? replica_status(launched->replica) : NULL;
}

static void on_replica_change(void *arg)
{
    struct launched *launched = arg;

    reconciler_wake(launched->agent->reconciler, launched->id);
}

static void launch(struct engines *engines, const char *id, const struct clearance *clearance)
{
    struct agent *agent = (struct agent *)engines;
    struct launched *launched = NEW(struct launched);

    *launched = (struct launched){ .agent = agent, .id = xstrdup(id) };
    map_put(&agent->launched, id, launched);
    launched->replica =
        replica_start(agent->node, agent->sweeper, clearance, on_replica_change, launched);
}

static void stop(struct engines *engines, const char *id, enum cause cause)
{
    replica_stop(find(engines, id)->replica, cause);
}

static void forget(struct engines *engines, const char *id)
{
    struct launched *launched = map_remove(&((struct agent *)engines)->launched, id);

    if (!launched)
        return;
    replica_free(launched->replica);
    free(launched->id);
    free(launched);
}

static void on_registered(void *arg, UNUSED json_t *result, const struct error *err)
{
    struct agent *agent = arg;

    if (err)
        node_fail(agent->node, err);
    node_recheck(agent->node);
}

static void register_machine(struct agent *agent)
{
    struct node *node = agent->node;
    const char *domain = node->config->domain;
    struct txn txn = { 0 };

    txn_ensure(&txn, store_live(node->store), KIND_MACHINE, domain, domain,
               capacity_detect(node->config));
    store_commit(node->store, &txn,
                 call_begin(&agent->registration, node->loop, on_registered, agent));
}

/* The assignments stay as running, and the next start records why they did not finish. */
static void destroy(void *arg)
{
    struct agent *agent = arg;

    call_cancel(&agent->registration);
    reconciler_free(agent->reconciler);
    MAP_FOREACH(entry, &agent->launched)
        stop(&agent->engines, entry->key, CAUSE_NODE_RESTARTED);
    MAP_FOREACH(entry, &agent->launched) {
        struct launched *launched = entry->value;

        replica_await(launched->replica);
        forget(&agent->engines, launched->id);
    }
    map_release(&agent->launched);
    janitor_free(agent->janitor);
    sweeper_free(agent->sweeper);
    free(agent);
}

static int start(struct node *node, void **out_self, UNUSED struct error *err)
{
    struct agent *agent = NEW(struct agent);

    *agent = (struct agent){ .engines = { agent->run_id.text, status, launch, stop, forget },
                             .node = node,
                             .run_id = hex_random(RUN_ID_BYTES),
                             .sweeper = sweeper_new(node->loop) };
    workspaces_sweep(node->paths, agent->sweeper);
    agent->janitor = janitor_new(node, agent->sweeper);
    agent->reconciler = reconciler_new(node, &tending_rules, &agent->engines);
    register_machine(agent);
    destroy_list_add(node->destroy, "agent", REPLICA_GRACE_MS + DESTROY_DEADLINE_MS, destroy,
                     agent);
    *out_self = agent;
    return 0;
}

static const char *check(void *self)
{
    const struct agent *agent = self;

    return call_is_pending(&agent->registration) ? "recording this machine's capacity"
                                                 : reconciler_check(agent->reconciler);
}

const struct module_type agent_module = { start, check };
