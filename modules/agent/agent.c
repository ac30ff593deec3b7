/*
 * Runs the assignments that the controller has started. An assignment is marked as running, by
 * this run of the node, before its engine is spawned: so no crash can make an engine run twice.
 */
#include "modules/agent/replica.h"
#include "modules/modules.h"
#include "runtime/base/alloc.h"
#include "runtime/module/reconciler.h"
#include "runtime/resource/job.h"
#include "runtime/resource/table.h"

#define LOG_MODULE "agent"
#define RUN_ID_BYTES 8

/* An assignment that this run of the node has tried to launch. */
struct launched {
    struct agent *agent;
    char *id;
    struct replica *replica;
    struct replica_status failure; /* when there is no replica */
};

struct agent {
    struct node *node;
    struct reconciler *reconciler;
    struct hex run_id;
    struct map launched;
};

static void launched_free(struct launched *launched)
{
    if (!launched)
        return;
    map_remove(&launched->agent->launched, launched->id);
    replica_free(launched->replica);
    free(launched->failure.text);
    free(launched->id);
    free(launched);
}

static void on_replica_change(void *arg)
{
    struct launched *launched = arg;

    reconciler_wake(launched->agent->reconciler, launched->id);
}

static enum cause launch(struct launched *launched, const struct round *round,
                         const struct doc *assignment, struct error *err)
{
    struct node *node = launched->agent->node;
    AUTO(clearance_release) struct clearance clearance = { 0 };
    AUTO(fd_release) int input_fd = -1;
    enum cause cause = clearance_check(round, assignment, &clearance, err);

    if (cause != CAUSE_NONE)
        return cause;
    if (table_open(node->paths, clearance.table, &input_fd, err) < 0)
        return CAUSE_DATA_MISSING;

    struct replica_spec spec = { &clearance, input_fd, on_replica_change, launched };
    if (replica_start(node, &spec, &launched->replica, err) < 0)
        return CAUSE_ENGINE_FAILED;
    return CAUSE_NONE;
}

static struct launched *launch_once(struct agent *agent, const struct round *round,
                                    const struct doc *assignment)
{
    struct launched *launched = map_get(&agent->launched, assignment->id);
    struct error err;

    if (launched)
        return launched;
    launched = NEW(struct launched);
    *launched = (struct launched){ .agent = agent, .id = xstrdup(assignment->id) };
    map_put(&agent->launched, launched->id, launched);

    enum cause cause = launch(launched, round, assignment, &err);
    if (cause != CAUSE_NONE)
        launched->failure = (struct replica_status){ true, cause, xstrdup(err.message) };
    return launched;
}

static void record(struct round *round, const struct doc *assignment,
                   const struct replica_status *status)
{
    struct log_tags *tags =
        TAGS(.job = assignment->parent, .task = json_get_text(assignment->body, "alias"));
    json_t *body;

    if (!status->ended) {
        body = json_copy(assignment->body);
        if (status->progress)
            json_object_set(body, "progress", status->progress);
    } else if (status->cause != CAUSE_NONE) {
        body = assignment_failed(assignment->body, status->cause, status->text, round->now_ms);
        round_note(round, LOG_LEVEL_WARN, tags, "failed (%s)%s%s", cause_name(status->cause),
                   status->text ? ": " : "", status->text ? status->text : "");
    } else {
        body = assignment_moved(assignment->body, WORK_SUCCEEDED, round->now_ms);
        if (status->summary)
            json_object_set(body, "summary", status->summary);
        round_note(round, LOG_LEVEL_INFO, tags, "succeeded");
    }
    txn_ensure(&round->txn, round->live, KIND_ASSIGNMENT, assignment->id, assignment->parent, body);
}

static void tend(struct agent *agent, struct round *round, const struct doc *assignment)
{
    enum cause stop = cause_parse(json_get_text(assignment->body, "stop"));
    bool is_ours = text_equal(json_get_text(assignment->body, "run"), agent->run_id.text);

    if (work_state_of(assignment->body) == WORK_RUNNING && !is_ours) {
        record(round, assignment, &(struct replica_status){ true, CAUSE_NODE_RESTARTED });
    } else if (stop != CAUSE_NONE && !map_get(&agent->launched, assignment->id)) {
        record(round, assignment, &(struct replica_status){ true, stop });
    } else if (!is_ours) {
        json_t *running = assignment_moved(assignment->body, WORK_RUNNING, round->now_ms);

        json_set_text(running, "run", agent->run_id.text);
        txn_update(&round->txn, assignment, running);
    } else {
        struct launched *launched = launch_once(agent, round, assignment);

        if (launched->replica && stop != CAUSE_NONE)
            replica_stop(launched->replica, stop);
        record(round, assignment,
               launched->replica ? replica_status(launched->replica) : &launched->failure);
    }
}

static void decide(void *arg, struct round *round)
{
    struct agent *agent = arg;
    const struct doc *assignment = docs_get(round->live, KIND_ASSIGNMENT, round->key);
    enum work_state state = work_state_of(assignment ? assignment->body : NULL);

    if (assignment && (state == WORK_STARTING || state == WORK_RUNNING))
        tend(agent, round, assignment);
    else
        launched_free(map_get(&agent->launched, round->key));
}

static void gather(const struct round *round, struct query *query)
{
    const struct doc *assignment = docs_get(round->live, KIND_ASSIGNMENT, round->key);

    /* An engine that has reported progress is long past needing its clearance. */
    if (assignment && work_state_of(assignment->body) == WORK_RUNNING &&
        !json_object_get(assignment->body, "progress"))
        clearance_gather(round, assignment, query);
}

static void on_change(struct reconciler *reconciler, UNUSED const struct docs *live,
                      const struct doc *doc)
{
    if (text_equal(doc->kind, KIND_ASSIGNMENT))
        reconciler_wake(reconciler, doc->id);
}

/* The assignments stay as running, and the next start records why they did not finish. */
static void destroy(void *arg)
{
    struct agent *agent = arg;

    reconciler_free(agent->reconciler);
    MAP_FOREACH(entry, &agent->launched) {
        struct launched *launched = entry->value;

        if (launched->replica)
            replica_stop(launched->replica, CAUSE_NODE_RESTARTED);
    }
    MAP_FOREACH(entry, &agent->launched) {
        struct launched *launched = entry->value;

        if (launched->replica)
            replica_await(launched->replica);
        launched_free(launched);
    }
    map_release(&agent->launched);
    free(agent);
}

static int start(struct node *node, void **out_self, UNUSED struct error *err)
{
    static const struct reconciler_rules rules = { "agent", on_change, gather, decide };
    struct agent *agent = NEW(struct agent);

    *agent = (struct agent){ .node = node, .run_id = hex_random(RUN_ID_BYTES) };
    agent->reconciler = reconciler_new(node, &rules, agent);
    destroy_list_add(node->destroy, "agent", REPLICA_GRACE_MS + DESTROY_DEADLINE_MS, destroy,
                     agent);
    *out_self = agent->reconciler;
    return 0;
}

const struct module_type agent_module = { start, reconciler_check };
