/*
 * Three nodes in memory run their real decisions against each other. A seed picks the jobs, the
 * owners' orders, and a schedule in which decisions commit late and messages are lost, repeated
 * and reordered. Only the agent and the links are stand-ins.
 */
#include "modules/controller/job_round.h"
#include "modules/datamesh/consent.h"
#include "modules/interconn/inbound.h"
#include "modules/scheduler/reservation.h"
#include "runtime/resource/job.h"
#include "tests/support/sample.h"
#include "tests/support/test.h"

#define NODES 3
#define MAX_JOBS 3
#define MAX_PACKETS 16
#define MAX_STEPS 100000
#define CAPACITY 1

static const char *const domains[NODES] = { "alice", "bob", "carol" };
static const char *const job_ids[MAX_JOBS] = { "one", "two", "three" };

/* What a reconciler keeps for a key: whether it must decide, or has decided and not committed. */
struct subject {
    bool woken, deciding;
    int64_t wake_ms;
    struct txn txn;
};

enum {
    FIRST_CONTROLLER = 0,
    FIRST_CONSENT = MAX_JOBS,
    SCHEDULER = 2 * MAX_JOBS,
    SUBJECTS
};

struct sim_node {
    struct memory_store store;
    struct subject subjects[SUBJECTS];
    json_t *started;        /* a set of assignment ids */
    bool may_run[MAX_JOBS]; /* by ownership, a grant or an approval */
    bool has_granted[NODES];
};

/* A copy of an outbox entry on its way. */
struct packet {
    int from;
    json_t *record;
};

struct world {
    uint64_t first_seed, seed;
    int64_t now_ms;
    bool troubled; /* owners stop and reject jobs, engines fail, and time leaps */
    struct sim_node nodes[NODES];
    int job_count;
    struct packet packets[MAX_PACKETS];
    uint32_t packet_count;
};

#define require(world, condition)                                                         \
    do {                                                                                  \
        if (!(condition))                                                                 \
            fail_msg("seed %u: not true: %s", (unsigned)(world)->first_seed, #condition); \
    } while (0)

static uint32_t pick(struct world *world, size_t bound)
{
    return test_random(&world->seed, (uint32_t)bound);
}

static int index_of_domain(const char *domain)
{
    return text_index(domain, domains, NODES);
}

static int index_of_job(const char *id)
{
    return text_index(id, job_ids, MAX_JOBS);
}

static const struct doc *pick_doc(struct world *world, const struct sim_node *node,
                                  const char *kind)
{
    const struct map *docs = docs_of_kind(&node->store.live, kind);
    uint32_t skip = pick(world, docs->count);

    DOCS_FOREACH(doc, docs)
        if (skip-- == 0)
            return doc;
    return NULL;
}

/* Wakes no more than the modules' own rules do, so that a decision that needs more gets stuck. */
static void wake(struct sim_node *node, const json_t *step)
{
    const char *kind = json_get_text(step, "kind");
    int job = index_of_job(json_get_text(step, text_equal(kind, KIND_JOB) ? "id" : "parent"));

    if (text_equal(kind, KIND_ASSIGNMENT))
        node->subjects[SCHEDULER].woken = true;
    if (job < 0 || !json_get_bool(step, "live") || text_equal(kind, KIND_OUTBOX))
        return;
    node->subjects[FIRST_CONTROLLER + job].woken = true;
    if (text_equal(kind, KIND_JOB) || text_equal(kind, KIND_ORDER))
        node->subjects[FIRST_CONSENT + job].woken = true;
}

static bool commit(struct world *world, struct sim_node *node, struct txn *txn)
{
    AUTO(json_release) json_t *steps = json_incref(txn->steps);
    int held = 0;

    if (!memory_store_commit(&node->store, txn))
        return false;
    JSON_FOREACH(step, steps)
        wake(node, step);
    DOCS_FOREACH(assignment, docs_of_kind(&node->store.live, KIND_ASSIGNMENT))
        held += work_holds_room(work_state_of(assignment->body));
    require(world, held <= CAPACITY);
    return true;
}

static void decide(struct world *world, int at, int which)
{
    struct sim_node *node = &world->nodes[at];
    struct subject *subject = &node->subjects[which];
    AUTO(round_release)
    struct round round =
        memory_store_round(&node->store, domains[at], job_ids[which % MAX_JOBS], world->now_ms);

    if (which == SCHEDULER)
        reservation_decide(&round, CAPACITY);
    else if (which >= FIRST_CONSENT)
        consent_decide(&round);
    else
        job_round_decide(&round);
    *subject = (struct subject){ .deciding = !txn_is_empty(&round.txn), .wake_ms = round.wake_ms };
    subject->txn.steps = MOVE(round.txn.steps);
}

static bool is_due(const struct world *world, const struct subject *subject)
{
    return subject->deciding || subject->woken ||
           (subject->wake_ms && subject->wake_ms <= world->now_ms);
}

static void step_reconciler(struct world *world, int at)
{
    struct sim_node *node = &world->nodes[at];
    int which = (int)pick(world, SUBJECTS);
    struct subject *subject = &node->subjects[which];

    if (subject->deciding) {
        subject->deciding = false;
        if (!commit(world, node, &subject->txn))
            subject->woken = true;
    } else if (is_due(world, subject)) {
        decide(world, at, which);
    }
}

static void step_send(struct world *world, int at)
{
    const struct doc *entry = pick_doc(world, &world->nodes[at], KIND_OUTBOX);

    if (entry && world->packet_count < MAX_PACKETS)
        world->packets[world->packet_count++] = (struct packet){ at, json_incref(entry->record) };
}

static void step_deliver(struct world *world)
{
    if (world->packet_count == 0)
        return;

    struct packet *slot = &world->packets[pick(world, world->packet_count)];
    struct sim_node *sender = &world->nodes[slot->from];
    const char *from = domains[slot->from];
    AUTO(json_release) json_t *record = slot->record;
    *slot = world->packets[--world->packet_count];
    if (pick(world, 4) == 0) /* the message is lost */
        return;

    struct doc entry = doc_of(record);
    const char *to = json_get_text(entry.body, "peer");
    struct sim_node *receiver = &world->nodes[index_of_domain(to)];
    AUTO(round_release)
    struct round round = memory_store_round(&receiver->store, to, from, world->now_ms);
    struct error why;
    require(world,
            inbound_decide(&round, json_object_get(entry.body, "message"), &why) == CAUSE_NONE);
    require(world, commit(world, receiver, &round.txn));
    if (pick(world, 4) == 0) /* the acknowledgement is lost */
        return;
    txn_delete(&round.txn, &entry);
    commit(world, sender, &round.txn);
}

static void check_start(struct world *world, struct sim_node *node, const struct doc *assignment)
{
    const json_t *job = docs_body(&node->store.live, KIND_JOB, assignment->parent);

    require(world, !json_object_get(node->started, assignment->id));
    json_object_set_new(node->started, assignment->id, json_true());
    JSON_FOREACH(party, json_object_get(job, "parties"))
        require(world, world->nodes[index_of_domain(json_string_value(party))]
                           .may_run[index_of_job(assignment->parent)]);
}

/* An engine succeeds only once its partner's has started, as one that talks to it must. */
static json_t *run_engine(struct world *world, int at, const struct doc *assignment)
{
    const json_t *job = docs_body(&world->nodes[at].store.live, KIND_JOB, assignment->parent);
    const json_t *task =
        job_spec_task(json_object_get(job, "spec"), json_get_text(assignment->body, "alias"));

    if (world->troubled && pick(world, 20) == 0)
        return assignment_failed(assignment->body, CAUSE_ENGINE_FAILED, NULL, world->now_ms);
    JSON_FOREACH(party, json_object_get(task, "parties")) {
        struct sim_node *other = &world->nodes[index_of_domain(json_get_text(party, "domain_id"))];

        if (!json_object_get(other->started, assignment->id))
            return NULL;
        if (work_state_of(docs_body(&other->store.all, KIND_ASSIGNMENT, assignment->id)) ==
            WORK_FAILED)
            return assignment_failed(assignment->body, CAUSE_PARTNER_LEFT, NULL, world->now_ms);
    }
    return assignment_moved(assignment->body, WORK_SUCCEEDED, world->now_ms);
}

static void step_agent(struct world *world, int at)
{
    struct sim_node *node = &world->nodes[at];
    const struct doc *assignment = pick_doc(world, node, KIND_ASSIGNMENT);
    enum work_state state = work_state_of(assignment ? assignment->body : NULL);
    struct txn txn = { 0 };
    json_t *next;

    if (!assignment || (state != WORK_STARTING && state != WORK_RUNNING))
        return;

    enum cause stop = cause_parse(json_get_text(assignment->body, "stop"));
    if (stop != CAUSE_NONE) {
        next = assignment_failed(assignment->body, stop, NULL, world->now_ms);
    } else if (state == WORK_STARTING) {
        check_start(world, node, assignment);
        next = assignment_moved(assignment->body, WORK_RUNNING, world->now_ms);
    } else {
        next = run_engine(world, at, assignment);
    }
    if (next)
        txn_update(&txn, assignment, next);
    require(world, commit(world, node, &txn));
}

static void step_owner(struct world *world, int at)
{
    struct sim_node *node = &world->nodes[at];
    const struct doc *job = pick_doc(world, node, KIND_JOB);
    struct txn txn = { 0 };
    json_t *order;

    if (!job || job_has_ended(job->body) || docs_get(&node->store.live, KIND_ORDER, job->id))
        return;
    if (world->troubled && pick(world, 200) == 0) {
        order = json_pack("{ss}", "request", job_request_name(pick(world, JOB_REQUEST_COUNT)));
    } else if (consent_of(docs_body(&node->store.live, KIND_CONSENT, job->id)) ==
               CONSENT_AWAITING) {
        bool approved = !world->troubled || pick(world, 4) > 0;

        node->may_run[index_of_job(job->id)] = approved;
        order = json_pack("{sb}", "approved", approved);
    } else {
        return;
    }
    txn_create(&txn, KIND_ORDER, job->id, job->id, DOC_LIVE, order);
    require(world, commit(world, node, &txn));
}

/* What may stay live is one document of each kind for a peer, and nothing of any job. */
static bool is_over(const struct world *world)
{
    for (int at = 0; at < NODES; at++) {
        MAP_FOREACH(kind, &world->nodes[at].store.live.kinds)
            if (!text_equal(kind->key, KIND_PEER) && !text_equal(kind->key, KIND_UNCONSENTED))
                return false;
        for (int which = 0; which < SUBJECTS; which++)
            if (world->nodes[at].subjects[which].deciding)
                return false;
    }
    return world->packet_count == 0;
}

static void run(struct world *world)
{
    for (int step = 0; !is_over(world); step++) {
        int at = (int)pick(world, NODES);
        uint32_t choice = pick(world, 40);

        require(world, step < MAX_STEPS);
        if (choice < 2)
            step_send(world, at);
        else if (choice < 4)
            step_deliver(world);
        else if (choice < 7)
            step_agent(world, at);
        else if (choice < 8)
            step_owner(world, at);
        else
            step_reconciler(world, at);
        /* Otherwise the clock stands still, so that no lease or deadline can hide a deadlock. */
        if (world->troubled && pick(world, 300) == 0)
            world->now_ms += pick(world, 2 * LEASE_MS);
    }
}

static void world_init(struct world *world, uint64_t seed, bool troubled)
{
    *world = (struct world){ .first_seed = seed, .seed = seed, .now_ms = 1, .troubled = troubled };
    for (int at = 0; at < NODES; at++) {
        struct sim_node *node = &world->nodes[at];

        node->started = json_object();
        sample_put_table(&node->store);
        for (int peer = 0; peer < NODES; peer++) {
            if (peer == at)
                continue;
            sample_pair(&node->store, domains[peer]);
            node->has_granted[peer] = pick(world, 3) > 0;
            if (node->has_granted[peer])
                sample_put_grant(&node->store, domains[peer], domains[peer], NULL);
        }
    }
}

static void world_release(struct world *world)
{
    for (int at = 0; at < NODES; at++) {
        memory_store_release(&world->nodes[at].store);
        json_decref(world->nodes[at].started);
    }
}

/* One task with `partner`, and another with `second_partner` unless that is the initiator. */
static void submit(struct world *world, int at, int partner, int second_partner)
{
    struct sim_node *node = &world->nodes[at];
    int index = world->job_count++;
    json_t *tasks = json_pack("[o]", sample_psi_task("a", domains[at], domains[partner]));
    json_t *request = sample_request(job_ids[index], domains[at], tasks);
    struct txn txn = { 0 };

    if (second_partner != at) {
        json_array_append_new(tasks, sample_psi_task("b", domains[at], domains[second_partner]));
        json_set_int(request, "max_parallelism", 1 + pick(world, 2));
    }
    for (int each = 0; each < NODES; each++)
        world->nodes[each].may_run[index] = each == at || world->nodes[each].has_granted[at];
    txn_create(&txn, KIND_JOB, job_ids[index], domains[at], DOC_LIVE,
               sample_job(&node->store, request, world->now_ms));
    require(world, commit(world, node, &txn));
}

/* Checks that every party that heard of the job agrees with its initiator. */
static enum job_state outcome(struct world *world, int index, int initiator)
{
    json_t *job = docs_body(&world->nodes[initiator].store.all, KIND_JOB, job_ids[index]);

    require(world, job_has_ended(job));
    JSON_FOREACH(party, json_object_get(job, "parties")) {
        struct sim_node *node = &world->nodes[index_of_domain(json_string_value(party))];
        json_t *copy = docs_body(&node->store.all, KIND_JOB, job_ids[index]);
        json_t *failure = json_object_get(job, "failure");

        if (!copy && json_get_int(job, "sequence") == 0)
            continue;
        require(world, job_state_of(copy) == job_state_of(job));
        require(world, !failure || json_equal(json_object_get(copy, "failure"), failure));
        JSON_FOREACH(task, job_state_of(job) == JOB_SUCCEEDED ? job_tasks(job) : NULL) {
            struct part_id id = part_id(job_ids[index], json_get_text(task, "alias"));

            if (task_party(task, json_string_value(party)))
                require(world, work_state_of(docs_body(&node->store.all, KIND_ASSIGNMENT,
                                                       id.text)) == WORK_SUCCEEDED);
        }
    }
    return job_state_of(job);
}

static void initiators_that_compete_for_room_all_succeed_with_no_time_passing(UNUSED void **state)
{
    for (uint64_t seed = 1; seed <= 80; seed++) {
        AUTO(world_release) struct world world;
        int contenders = seed % 4 ? 2 : 3; /* head to head, or in a ring */

        world_init(&world, seed, false);
        for (int at = 0; at < contenders; at++)
            submit(&world, at, (at + 1) % contenders, at);
        run(&world);
        for (int at = 0; at < contenders; at++)
            require(&world, outcome(&world, at, at) == JOB_SUCCEEDED);
    }
}

static void whatever_goes_wrong_all_parties_agree_and_nothing_stays_live(UNUSED void **state)
{
    int outcomes[JOB_STATE_COUNT + 1] = { 0 };

    for (uint64_t seed = 1; seed <= 160; seed++) {
        AUTO(world_release) struct world world;
        int initiators[MAX_JOBS];

        world_init(&world, seed, true);

        int count = 1 + (int)pick(&world, MAX_JOBS);
        for (int i = 0; i < count; i++) {
            initiators[i] = (int)pick(&world, NODES);

            int partner = (initiators[i] + 1 + (int)pick(&world, NODES - 1)) % NODES;
            submit(&world, initiators[i], partner, (int)pick(&world, NODES));
        }
        run(&world);
        for (int i = 0; i < count; i++)
            outcomes[outcome(&world, i, initiators[i])]++;
    }
    for (enum job_state end = JOB_SUCCEEDED; end < JOB_STATE_COUNT; end++)
        assert_true(outcomes[end] > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(initiators_that_compete_for_room_all_succeed_with_no_time_passing),
        cmocka_unit_test(whatever_goes_wrong_all_parties_agree_and_nothing_stays_live),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
