#include "modules/datamesh/consent.h"

#include "tests/support/expect.h"
#include "tests/support/sample.h"
#include "tests/support/test.h"

#define NOW_MS 5000
#define AWAITING "{'consent': 'awaiting'}"
#define BOBS_INPUT "tasks/0/parties/1/inputs/0/"

/* We are bob, with the table "people", and alice is our peer. */
static void begin(struct memory_store *store)
{
    sample_pair(store, "alice");
    sample_put_table(store);
}

static json_t *request_from_alice(const char *id)
{
    return sample_request(id, "alice", json_pack("[o]", sample_psi_task("t", "alice", "bob")));
}

static void receive(struct memory_store *store, json_t *request)
{
    sample_put_job(store, sample_job(store, request, NOW_MS));
}

/* The decision sees only what it gathered. */
static struct txn propose(const struct memory_store *store, const char *id)
{
    AUTO(round_release) struct round round = memory_store_round(store, "bob", id, NOW_MS);
    AUTO(docs_release) struct docs found = { 0 };
    struct query query = { 0 };

    consent_gather(&round, &query);
    memory_store_query(store, &query, &found);
    round.found = &found;
    consent_decide(&round);
    return (struct txn){ MOVE(round.txn.steps) };
}

static json_t *decide(struct memory_store *store, const char *id)
{
    struct txn txn = propose(store, id);

    assert_true(memory_store_commit(store, &txn));
    return docs_body(&store->live, KIND_CONSENT, id);
}

static int64_t uses(const struct memory_store *store, const char *grant)
{
    return json_get_int(docs_body(&store->all, KIND_GRANT, grant), "uses");
}

static void a_grant_covers_only_what_it_names_and_a_refusal_says_nothing_more(UNUSED void **state)
{
    static const struct {
        const char *grant;        /* changes to one that allows everything */
        const char *path, *value; /* a change to the request */
        bool given;
    } cases[] = {
        { "{}", NULL, NULL, true },
        { "{'to': 'carol'}" },
        { "{'fingerprint': 'her-old-key'}" },
        { "{'app': 'other'}" },
        { "{'table_uid': 'an-earlier-table-of-that-name'}" },
        { "{'expires_ms': 5001}", NULL, NULL, true },
        { "{'expires_ms': 5000}" },
        { "{'max_uses': 2, 'uses': 1}", NULL, NULL, true },
        { "{'max_uses': 2, 'uses': 2}" },
        { "{'columns': ['id']}", NULL, NULL, true },
        { "{'columns': ['name']}" },
        { "{'columns': ['id', 'name']}", BOBS_INPUT "columns", "['id', ' NAME']", true },
        { "{'columns': ['id']}", BOBS_INPUT "columns", "['id', 'age']" },
        { "{'columns': ['id']}", BOBS_INPUT "columns", "['id', 'no-such-column']" },
        { "{'columns': ['id']}", BOBS_INPUT "columns", NULL },
        { "{}", BOBS_INPUT "columns", NULL, true },
        { "{}", BOBS_INPUT "table", "'no-such-table'" },
        { "{}", "tasks/0/app_image", "'no-such-app'" },
        { "{}", "tasks/0", "{'alias': 't', 'app_image': 'x', 'parties': [{'domain_id': 'bob'}]}" },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(memory_store_release) struct memory_store store = { 0 };
        json_t *request = request_from_alice("job");

        begin(&store);
        sample_put_grant(&store, "g", "alice", test_json("%s", cases[i].grant));
        if (cases[i].path)
            sample_edit(request, cases[i].path, cases[i].value);
        receive(&store, request);

        int64_t before = uses(&store, "g");
        if ((consent_of(decide(&store, "job")) == CONSENT_GIVEN) != cases[i].given)
            fail_msg("case %zu, with the grant %s", i, cases[i].grant);
        if (!cases[i].given)
            assert_json(decide(&store, "job"), AWAITING);
        decide(&store, "job");
        assert_int_equal(uses(&store, "g"), before + cases[i].given);
    }
}

static void each_task_spends_a_use_and_all_are_covered_or_none(UNUSED void **state)
{
    AUTO(memory_store_release) struct memory_store store = { 0 };
    json_t *request = request_from_alice("job");

    begin(&store);
    json_array_append_new(json_object_get(request, "tasks"), sample_psi_task("u", "alice", "bob"));
    receive(&store, request);
    sample_put_grant(&store, "g", "alice", test_json("{'max_uses': 1}"));
    assert_json(decide(&store, "job"), AWAITING);
    assert_int_equal(uses(&store, "g"), 0);
    sample_put_grant(&store, "h", "alice", test_json("{'max_uses': 1}"));
    assert_json(json_object_get(decide(&store, "job"), "grants"), "{'g': 1, 'h': 1}");
}

static void an_unlimited_grant_is_used_before_a_limited_one(UNUSED void **state)
{
    AUTO(memory_store_release) struct memory_store store = { 0 };

    begin(&store);
    sample_put_grant(&store, "older", "alice", test_json("{'max_uses': 1}"));
    sample_put_grant(&store, "unlimited", "alice", NULL);
    sample_put_grant(&store, "newer", "alice", test_json("{'max_uses': 1}"));
    receive(&store, request_from_alice("job"));
    assert_json(json_object_get(decide(&store, "job"), "grants"), "{'unlimited': 1}");
}

static void a_decision_is_void_if_its_grounds_change_before_it_commits(UNUSED void **state)
{
    enum {
        LAST_USE_SPENT,
        REVOKED,
        REJECTED,
        JOB_CHANGED,
        RACE_COUNT
    };

    for (int race = 0; race < RACE_COUNT; race++) {
        AUTO(memory_store_release) struct memory_store store = { 0 };

        begin(&store);
        sample_put_grant(&store, "g", "alice", test_json("{'max_uses': 1}"));
        receive(&store, request_from_alice("job"));
        receive(&store, request_from_alice("rival"));

        struct txn txn = propose(&store, "job");
        if (race == LAST_USE_SPENT)
            assert_int_equal(consent_of(decide(&store, "rival")), CONSENT_GIVEN);
        else if (race == REVOKED)
            memory_store_remove(&store, KIND_GRANT, "g");
        else if (race == REJECTED)
            memory_store_put(&store, KIND_ORDER, "job", "job", test_json("{'approved': false}"));
        else
            receive(&store, request_from_alice("job"));
        assert_false(memory_store_commit(&store, &txn));
    }
}

static void the_owners_order_beats_a_grant_and_spends_none(UNUSED void **state)
{
    static const struct {
        const char *order;
        enum consent consent;
    } cases[] = {
        { "{'approved': true}", CONSENT_GIVEN },
        { "{'approved': false}", CONSENT_REJECTED },
        { "{'approved': true, 'request': 'cancel'}", CONSENT_COUNT },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(memory_store_release) struct memory_store store = { 0 };

        begin(&store);
        sample_put_grant(&store, "g", "alice", NULL);
        receive(&store, request_from_alice("job"));
        memory_store_put(&store, KIND_ORDER, "job", "job", test_json("%s", cases[i].order));
        assert_int_equal(consent_of(decide(&store, "job")), cases[i].consent);
        assert_int_equal(uses(&store, "g"), 0);
    }
}

static void our_own_job_needs_no_grant_but_must_be_possible(UNUSED void **state)
{
    static const struct {
        const char *path, *value;
        enum cause cause;
    } cases[] = {
        { "task_input_config/keys/bob", "['AGE']", CAUSE_NONE },
        { "task_input_config/keys/bob", "['height']", CAUSE_COLUMN_MISSING },
        { "parties/0/inputs/0/table", "'pets'", CAUSE_DATA_MISSING },
        { "parties/0/outputs/0/table", "'people'", CAUSE_OUTPUT_EXISTS },
        { "app_image", "'other'", CAUSE_APP_MISSING },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(memory_store_release) struct memory_store store = { 0 };
        json_t *task = sample_psi_task("t", "bob", "alice");

        begin(&store);
        sample_edit(task, cases[i].path, cases[i].value);
        receive(&store, sample_request("job", "bob", json_pack("[o]", task)));

        json_t *consent = decide(&store, "job");
        assert_int_equal(consent_of(consent), cases[i].cause ? CONSENT_UNABLE : CONSENT_GIVEN);
        assert_int_equal(cause_of(consent), cases[i].cause);
    }
}

static void a_granted_job_that_cannot_run_spends_no_use(UNUSED void **state)
{
    AUTO(memory_store_release) struct memory_store store = { 0 };
    json_t *request = request_from_alice("job");

    begin(&store);
    sample_put_grant(&store, "g", "alice", NULL);
    sample_edit(request, BOBS_INPUT "columns", NULL);
    sample_edit(request, "tasks/0/task_input_config/keys/bob", "['height']");
    receive(&store, request);
    assert_int_equal(cause_of(decide(&store, "job")), CAUSE_COLUMN_MISSING);
    assert_int_equal(uses(&store, "g"), 0);
}

static void a_task_without_inputs_does_not_ride_on_anothers_grant(UNUSED void **state)
{
    AUTO(memory_store_release) struct memory_store store = { 0 };
    json_t *request = request_from_alice("job");

    begin(&store);
    sample_edit(request, "tasks/1",
                "{'alias': 'u', 'app_image': 'other', 'parties': [{'domain_id': 'bob'}]}");
    receive(&store, request);
    sample_put_grant(&store, "g", "alice", NULL);
    assert_json(decide(&store, "job"), AWAITING);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_grant_covers_only_what_it_names_and_a_refusal_says_nothing_more),
        cmocka_unit_test(each_task_spends_a_use_and_all_are_covered_or_none),
        cmocka_unit_test(an_unlimited_grant_is_used_before_a_limited_one),
        cmocka_unit_test(a_decision_is_void_if_its_grounds_change_before_it_commits),
        cmocka_unit_test(the_owners_order_beats_a_grant_and_spends_none),
        cmocka_unit_test(our_own_job_needs_no_grant_but_must_be_possible),
        cmocka_unit_test(a_granted_job_that_cannot_run_spends_no_use),
        cmocka_unit_test(a_task_without_inputs_does_not_ride_on_anothers_grant),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
