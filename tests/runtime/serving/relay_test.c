/* The real decisions of several nodes, with mail that is late, lost, repeated and reordered. */
#include "runtime/serving/relay.h"

#include "runtime/base/secret.h"
#include "runtime/serving/message.h"
#include "runtime/serving/status.h"
#include "tests/support/rig.h"

#define SCHEDULES 150
#define EVENTS 150
#define ID "score"

static struct rig_node *authority;
static json_t *air; /* every message that was ever sent, each of which may arrive again */

static struct round round_at(const struct rig_node *node, const char *key)
{
    return memory_store_round(&node->store, node->domain, key, rig.now_ms);
}

static bool commit(struct rig_node *node, struct round *round)
{
    bool writes = !txn_is_empty(&round->txn);

    assert_true(memory_store_commit(&node->store, &round->txn));
    return writes;
}

static struct rig_node *node_named(const char *id)
{
    struct rig_node *node = rig.nodes;

    while (!text_equal(node->id, id))
        node++;
    return node;
}

static json_t *serving_at(const struct rig_node *node)
{
    return docs_body(&node->store.live, KIND_SERVING, ID);
}

static bool relay(struct rig_node *node)
{
    AUTO(round_release) struct round round = round_at(node, ID);

    serving_relay_rules.decide(NULL, &round);
    return commit(node, &round);
}

static enum cause receive(struct rig_node *node, const char *peer, const json_t *message)
{
    AUTO(round_release) struct round round = round_at(node, peer);
    struct error why;
    enum cause refusal = serving_mail_rules.decide(&round, message, &why);

    if (refusal == CAUSE_NONE)
        commit(node, &round);
    return refusal;
}

static bool send_one(struct rig_node *node, uint64_t *seed, bool loses_answer)
{
    const struct map *outbox = docs_of_kind(&node->store.live, KIND_OUTBOX);
    const struct map_entry *at = outbox->first;

    if (!at)
        return false;
    for (uint32_t skipped = test_random(seed, (uint32_t)outbox->count); skipped > 0; skipped--)
        at = at->next;

    const struct doc *entry = at->value;
    const char *peer = json_get_text(entry->body, "peer");
    json_t *message = json_object_get(entry->body, "message");
    AUTO(round_release) struct round round = round_at(node, peer);
    enum cause refusal = receive(node_named(peer), node->id, message);

    json_array_append_new(
        air, json_pack("{ss ss sO}", "from", node->id, "to", peer, "message", message));
    if (loses_answer || refusal == MAIL_LATER)
        return true;
    txn_delete(&round.txn, entry);
    if (refusal != CAUSE_NONE)
        serving_mail_rules.on_refusal(&round, message, refusal);
    return commit(node, &round);
}

static void straggle(uint64_t *seed)
{
    json_t *old = json_array_get(air, test_random(seed, (uint32_t)json_array_size(air) + 1));

    if (old)
        receive(node_named(json_get_text(old, "to")), json_get_text(old, "from"),
                json_object_get(old, "message"));
}

/* As an agent would, which has that many replicas available. */
static void deploy(struct rig_node *node, int available)
{
    const json_t *serving = serving_at(node);

    if (serving && node->config.mode != MODE_MASTER)
        memory_store_put(
            &node->store, KIND_DEPLOYMENT, ID, node->domain,
            test_json("{'uid': '%s', 'statuses': {'%s/': {'generation': %d, 'consent': 'given',"
                      " 'replicas': 9, 'available': %d, 'text': 'private'}}}",
                      job_uid(serving), node->domain, (int)generation_of(serving), available));
}

/* Creates it; or else updates or removes it. */
static void order(const char *initiator, bool removes)
{
    AUTO(round_release) struct round round = round_at(authority, ID);
    const struct doc *stored = docs_get(round.live, KIND_SERVING, ID);
    AUTO(json_release)
    json_t *request = test_json(
        "{'serving_id': '" ID "', 'initiator': '%s', 'serving_input_config': '%d', 'parties':"
        " [{'domain_id': 'alice', 'app_image': 'sh'}, {'domain_id': 'bob', 'app_image': 'sh'},"
        "  {'domain_id': 'carol', 'app_image': 'sh'}]}",
        initiator, (int)++rig.sequence);
    json_t *spec = NULL;
    struct error err;

    if (stored && removes) {
        serving_remove(&round, stored);
    } else {
        assert_ok(serving_spec_parse(request, &spec, &err));

        AUTO(json_release)
        json_t *serving = stored ? json_copy(stored->body)
                                 : serving_new(&round, spec, hex_random(JOB_UID_BYTES).text, NULL);
        if (stored)
            serving_set_spec(serving, spec, generation_of(serving) + 1);
        assert_ok(serving_store(&round, serving, &err));
    }
    commit(authority, &round);
}

static void settle(uint64_t *seed)
{
    for (int passes = 0, busy = true; busy; passes++) {
        assert_true(passes < 1000);
        busy = false;
        for (struct rig_node *node = rig.nodes; node < rig.nodes + rig.count; node++) {
            busy |= relay(node);
            busy |= send_one(node, seed, false);
        }
    }
}

static void assert_all_agree(void)
{
    for (struct rig_node *node = rig.nodes; node < rig.nodes + rig.count; node++) {
        struct round round = round_at(node, ID);
        const json_t *serving = serving_at(node);

        assert_int_equal(!serving, !serving_at(authority));
        if (!serving)
            continue;
        assert_string_equal(job_uid(serving), job_uid(serving_at(authority)));
        assert_true(json_equal(job_spec_of(serving), job_spec_of(serving_at(authority))));

        AUTO(json_release) json_t *statuses = serving_statuses(&round, serving);
        JSON_FOREACH(party, serving_parties(serving)) {
            const json_t *status = json_object_get(statuses, party_key(party).text);

            assert_int_equal(generation_of(status), generation_of(serving));
            assert_int_equal(json_get_int(status, "available"), 9);
            assert_int_equal(json_object_get(status, "text") != NULL,
                             text_equal(party_domain(party), node->domain));
        }
    }
}

static void run_schedule(uint64_t seed)
{
    const char *initiator = seed % 2 ? "alice" : "carol";
    struct rig_node *hub = rig_add(RIG_MASTER, MODE_MASTER),
                    *carol = rig_add("carol", MODE_AUTONOMY);

    rig_add("alice", MODE_LITE);
    rig_add("bob", MODE_LITE);
    authority = seed % 2 ? hub : carol;
    air = json_array();
    order(initiator, false);
    for (int events = 0; events < EVENTS; events++) {
        struct rig_node *node = &rig.nodes[test_random(&seed, (uint32_t)rig.count)];
        uint32_t event = test_random(&seed, 20);

        if (event == 0)
            order(initiator, test_random(&seed, 2));
        else if (event < 3)
            deploy(node, (int)test_random(&seed, 9));
        else if (event < 7)
            straggle(&seed);
        else if (event < 13)
            relay(node);
        else
            send_one(node, &seed, event < 15);
    }
    settle(&seed);
    for (size_t i = 0; i < rig.count; i++)
        deploy(&rig.nodes[i], 9);
    settle(&seed);
    assert_all_agree();
    for (int events = 0; events < EVENTS; events++)
        straggle(&seed);
    assert_all_agree();
    json_release(&air);
}

static void every_node_ends_with_the_same_view(void **state)
{
    for (uint64_t seed = 1; seed <= SCHEDULES; seed++) {
        run_schedule(seed);
        rig_reset(state);
    }
}

static const char *reason_at_bob(void)
{
    struct round round = round_at(authority, ID);
    AUTO(json_release) json_t *statuses = serving_statuses(&round, serving_at(authority));

    return status_reason(json_object_get(statuses, "bob/"));
}

/* Such a release takes any message for one about a job, and this one names none. */
static void a_release_without_servings_is_named_and_asked_again_when_it_returns(void **state)
{
    uint64_t seed = 1;

    authority = rig_add("alice", MODE_AUTONOMY);
    rig_add("carol", MODE_AUTONOMY);

    struct rig_node *bob = rig_add("bob", MODE_AUTONOMY);
    order("alice", false);
    relay(authority);

    const struct doc *entry = docs_of_kind(&authority->store.live, KIND_OUTBOX)->first->value;
    AUTO(round_release) struct round round = round_at(authority, "bob");
    assert_string_equal(json_get_text(entry->body, "peer"), "bob");
    serving_mail_rules.on_refusal(&round, json_object_get(entry->body, "message"),
                                  CAUSE_INVALID_JOB);
    txn_delete(&round.txn, entry);
    commit(authority, &round);
    air = json_array();
    settle(&seed);
    assert_null(serving_at(bob));
    assert_string_equal(reason_at_bob(), "no_servings");

    memory_store_put(&authority->store, KIND_ROUTE, "bob", NULL,
                     test_json("{'up': true, 'since_ms': 2000}"));
    settle(&seed);
    assert_non_null(serving_at(bob));
    assert_null(reason_at_bob());
    json_release(&air);
    rig_reset(state);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_node_ends_with_the_same_view),
        cmocka_unit_test(a_release_without_servings_is_named_and_asked_again_when_it_returns),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
