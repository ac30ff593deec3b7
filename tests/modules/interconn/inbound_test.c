#include "modules/interconn/inbound.h"

#include "runtime/base/alloc.h"
#include "runtime/base/secret.h"
#include "runtime/resource/job_message.h"
#include "tests/support/expect.h"
#include "tests/support/sample.h"
#include "tests/support/test.h"

#define OTHER_UID "'ffffffffffffffffffffffffffffffff'"

/* We are bob, paired with alice and carol. Our own job "ours" has alice as its one partner. */
struct fixture {
    struct memory_store store;
    json_t *proposal; /* alice's job "theirs" */
    json_t *report;   /* alice's, on our job */
    bool wrote;
};

static json_t *psi_job(const struct fixture *f, const char *id, const char *initiator,
                       const char *partner)
{
    json_t *tasks = json_pack("[o]", sample_psi_task("t", initiator, partner));
    json_t *job = sample_job(&f->store, sample_request(id, initiator, tasks), 1000);

    json_set_int(job, "sequence", 1);
    return job;
}

static json_t *proposal(const struct fixture *f, const char *id, const char *initiator,
                        const char *partner)
{
    AUTO(json_release) json_t *job = psi_job(f, id, initiator, partner);

    return job_to_message(job);
}

static int set_up(void **state)
{
    struct fixture *f = *state = NEW(struct fixture);

    sample_pair(&f->store, "alice");
    sample_pair(&f->store, "carol");
    sample_put_job(&f->store, psi_job(f, "ours", "bob", "alice"));
    f->proposal = proposal(f, "theirs", "alice", "bob");
    f->report = test_json("{'type': 'report', 'job': 'ours', 'uid': '" SAMPLE_UID "',"
                          " 'sequence': 2, 'consent': 'given'}");
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *f = *state;

    memory_store_release(&f->store);
    json_decref(f->proposal);
    json_decref(f->report);
    free(f);
    return 0;
}

static enum cause deliver(struct fixture *f, const char *peer, const json_t *message)
{
    AUTO(round_release) struct round round = memory_store_round(&f->store, "bob", peer, 2000);
    AUTO(docs_release) struct docs found = { 0 };
    struct query query = { 0 };
    struct error why = { 0 };

    inbound_gather(message, &query);
    memory_store_query(&f->store, &query, &found);
    round.found = &found;

    enum cause refusal = inbound_decide(&round, message, &why);
    f->wrote = !txn_is_empty(&round.txn);
    assert_true(refusal == CAUSE_NONE || (*why.message && !f->wrote));
    assert_true(memory_store_commit(&f->store, &round.txn));
    return refusal;
}

static json_t *stored(const struct fixture *f, const char *kind, const char *id)
{
    return docs_body(&f->store.all, kind, id);
}

static void a_peer_proposes_only_its_own_jobs_in_which_we_take_part(void **state)
{
    static const struct {
        const char *sender, *id, *initiator, *partner;
        enum cause refusal;
    } cases[] = {
        { "carol", "new", "alice", "bob", CAUSE_INVALID_JOB },
        { "alice", "new", "bob", "alice", CAUSE_INVALID_JOB },
        { "alice", "new", "alice", "carol", CAUSE_INVALID_JOB },
        { "stranger", "new", "stranger", "bob", CAUSE_INVALID_JOB },
        { "alice", "ours", "bob", "alice", CAUSE_DUPLICATE_JOB },
        { "alice", "ours", "alice", "bob", CAUSE_DUPLICATE_JOB },
        { "alice", "new", "alice", "bob", CAUSE_NONE },
        { "carol", "new", "alice", "bob", CAUSE_DUPLICATE_JOB },
        { "carol", "new", "carol", "bob", CAUSE_DUPLICATE_JOB },
    };
    struct fixture *f = *state;

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(json_release)
        json_t *message = proposal(f, cases[i].id, cases[i].initiator, cases[i].partner);

        json_set_int(message, "sequence", 10 + (int64_t)i);
        assert_int_equal(deliver(f, cases[i].sender, message), cases[i].refusal);
    }
}

static void a_malformed_message_writes_nothing(void **state)
{
    static const char *const edits[][2] = {
        { "type", "'grant'" }, { "type", NULL }, { "job", "'another'" }, { "job", "'a/b'" },
        { "job", NULL },       { "uid", "'1'" }, { "spec", NULL },       { "spec/tasks", "[]" },
        { "state", "7" },      { "tasks", "7" },
    };
    struct fixture *f = *state;

    for (size_t i = 0; i < ARRAY_SIZE(edits); i++) {
        AUTO(json_release) json_t *message = json_deep_copy(f->proposal);

        sample_edit(message, edits[i][0], edits[i][1]);
        assert_int_equal(deliver(f, "alice", message), CAUSE_INVALID_JOB);
    }
}

static void later_messages_move_the_state_and_never_the_spec_or_the_keys(void **state)
{
    struct fixture *f = *state;

    assert_int_equal(deliver(f, "alice", f->proposal), CAUSE_NONE);

    AUTO(json_release) json_t *agreed = json_deep_copy(stored(f, KIND_JOB, "theirs"));
    sample_edit(f->proposal, "spec/tasks/0/parties/1/inputs/0/table", "'salaries'");
    sample_edit(f->proposal, "fingerprints", "{'alice': 'another-key'}");
    sample_edit(f->proposal, "state", "'AwaitingApproval'");
    sample_edit(f->proposal, "sequence", "2");
    assert_int_equal(deliver(f, "alice", f->proposal), CAUSE_NONE);
    sample_edit(agreed, "state", "'AwaitingApproval'");
    sample_edit(agreed, "sequence", "2");
    assert_true(json_equal(stored(f, KIND_JOB, "theirs"), agreed));

    sample_edit(f->proposal, "uid", OTHER_UID);
    assert_int_equal(deliver(f, "alice", f->proposal), CAUSE_DUPLICATE_JOB);
}

static void repeated_and_late_messages_do_nothing(void **state)
{
    struct fixture *f = *state;
    json_t *messages[] = { f->proposal, f->report };
    static const int sequences[] = { 5, 5, 4, -1, 6 };

    for (size_t m = 0; m < ARRAY_SIZE(messages); m++) {
        for (size_t i = 0; i < ARRAY_SIZE(sequences); i++) {
            json_set_int(messages[m], "sequence", sequences[i]);
            assert_int_equal(deliver(f, "alice", messages[m]), CAUSE_NONE);
            assert_int_equal(f->wrote, i == 0 || i == 4);
        }
    }
}

static void a_job_that_has_ended_is_not_revived_even_from_the_archive(void **state)
{
    struct fixture *f = *state;
    struct txn txn = { 0 };

    sample_edit(f->proposal, "state", "'Cancelled'");
    assert_int_equal(deliver(f, "alice", f->proposal), CAUSE_NONE);
    sample_edit(f->proposal, "state", "'Pending'");
    sample_edit(f->proposal, "sequence", "9");
    assert_true(deliver(f, "alice", f->proposal) == CAUSE_NONE && !f->wrote);
    txn_archive(&txn, docs_get(&f->store.live, KIND_JOB, "theirs"));
    assert_true(memory_store_commit(&f->store, &txn));
    assert_true(deliver(f, "alice", f->proposal) == CAUSE_NONE && !f->wrote);
}

static void a_report_counts_only_for_its_sender_and_a_job_that_we_asked_it_for(void **state)
{
    struct fixture *f = *state;

    assert_int_equal(deliver(f, "carol", f->report), CAUSE_INVALID_JOB);
    sample_edit(f->report, "domain", "'bob'");
    assert_int_equal(deliver(f, "alice", f->report), CAUSE_NONE);
    assert_json(stored(f, KIND_REPORT, "ours/alice"),
                "{'sequence': 2, 'consent': 'given', 'tasks': {}}");
    assert_int_equal(docs_of_kind(&f->store.all, KIND_REPORT)->count, 1);

    assert_int_equal(deliver(f, "alice", f->proposal), CAUSE_NONE);
    sample_edit(f->report, "job", "'theirs'");
    assert_int_equal(deliver(f, "alice", f->report), CAUSE_INVALID_JOB);
    sample_edit(f->report, "job", "'unheard-of'");
    assert_int_equal(deliver(f, "alice", f->report), CAUSE_INVALID_JOB);
    sample_edit(f->report, "job", "'ours'");
    sample_edit(f->report, "uid", OTHER_UID);
    assert_int_equal(deliver(f, "alice", f->report), CAUSE_INVALID_JOB);
}

static void a_later_holder_of_a_name_cannot_speak_in_older_jobs(void **state)
{
    struct fixture *f = *state;

    assert_int_equal(deliver(f, "alice", f->proposal), CAUSE_NONE);
    memory_store_put(&f->store, KIND_PEER, "alice", NULL, test_json("{'fingerprint': 'new'}"));
    sample_edit(f->proposal, "sequence", "2");
    assert_int_equal(deliver(f, "alice", f->proposal), CAUSE_DUPLICATE_JOB);
    assert_int_equal(deliver(f, "alice", f->report), CAUSE_INVALID_JOB);
}

static void one_peer_at_its_limit_of_open_jobs_does_not_block_another(void **state)
{
    struct fixture *f = *state;
    AUTO(json_release) json_t *carols = proposal(f, "carols", "carol", "bob");

    for (int i = 0; i < JOBS_OPEN_MAX; i++)
        memory_store_put(&f->store, KIND_JOB, hex_random(8).text, "alice", json_object());
    assert_int_equal(deliver(f, "alice", f->proposal), CAUSE_TOO_MANY_JOBS);
    assert_int_equal(deliver(f, "carol", carols), CAUSE_NONE);
}

static void a_refusal_stands_as_the_peers_last_report(void **state)
{
    struct fixture *f = *state;
    AUTO(round_release) struct round round = memory_store_round(&f->store, "bob", "alice", 2000);
    AUTO(json_release) json_t *sent = job_to_message(stored(f, KIND_JOB, "ours"));

    inbound_refusal(&round, sent, CAUSE_DUPLICATE_JOB);
    assert_true(memory_store_commit(&f->store, &round.txn));
    assert_true(deliver(f, "alice", f->report) == CAUSE_NONE && !f->wrote);
    assert_int_equal(consent_of(stored(f, KIND_REPORT, "ours/alice")), CONSENT_UNABLE);
    assert_int_equal(cause_of(stored(f, KIND_REPORT, "ours/alice")), CAUSE_DUPLICATE_JOB);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_peer_proposes_only_its_own_jobs_in_which_we_take_part,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_malformed_message_writes_nothing, set_up, tear_down),
        cmocka_unit_test_setup_teardown(
            later_messages_move_the_state_and_never_the_spec_or_the_keys, set_up, tear_down),
        cmocka_unit_test_setup_teardown(repeated_and_late_messages_do_nothing, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_job_that_has_ended_is_not_revived_even_from_the_archive,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(
            a_report_counts_only_for_its_sender_and_a_job_that_we_asked_it_for, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_later_holder_of_a_name_cannot_speak_in_older_jobs, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(one_peer_at_its_limit_of_open_jobs_does_not_block_another,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_refusal_stands_as_the_peers_last_report, set_up,
                                        tear_down),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
