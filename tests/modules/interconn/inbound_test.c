#include "modules/interconn/inbound.h"

#include "runtime/base/secret.h"
#include "runtime/resource/job_message.h"
#include "tests/support/rig.h"

#define OTHER_UID "'ffffffffffffffffffffffffffffffff'"
#define GIVEN "'consent': 'given'"

/*
 * We are bob, paired with alice, carol and a master whose lite is dave; none of them acts but as a
 * test says. Our own job, "job", has alice and dave as its partners.
 */
static struct rig_node *hub, *bob;

static void begin(void)
{
    rig_reset(NULL);
    hub = rig_add(RIG_MASTER, MODE_MASTER);
    hub->frozen = true;
    rig_add("dave", MODE_LITE)->frozen = true;
    rig_add("alice", MODE_AUTONOMY)->frozen = true;
    rig_add("carol", MODE_AUTONOMY)->frozen = true;
    bob = rig_add("bob", MODE_AUTONOMY);
    rig_submit(bob, "'tasks': [{}, {'alias': 'u', 'parties': ['dave']}]");
}

static json_t *proposal(const char *id, const char *initiator, const char *partner)
{
    json_t *tasks = json_pack("[o]", sample_psi_task("t", initiator, partner));
    AUTO(json_release)
    json_t *job = sample_job(&bob->store, sample_request(id, initiator, tasks), 1000);
    json_t *message = job_to_message(job, MESSAGE_JOB, ++rig.sequence, true);

    json_object_set_new(message, "to", json_pack("[s]", partner));
    return message;
}

/* Alice's next word on her job "theirs". */
static enum cause alice_says(const char *members)
{
    AUTO(json_release) json_t *message = proposal("theirs", "alice", "bob");

    json_object_update_new(message, test_json("{%s}", members));
    return rig_receive(bob, "alice", message);
}

static json_t *theirs(void)
{
    return rig_doc(bob, KIND_JOB, "theirs");
}

static void a_peer_proposes_only_its_own_jobs_in_which_we_take_part(UNUSED void **state)
{
    static const struct {
        const char *sender, *id, *initiator, *partner;
        enum cause refusal;
    } cases[] = {
        { "carol", "new", "alice", "bob", CAUSE_INVALID_JOB },
        { "alice", "new", "bob", "alice", CAUSE_INVALID_JOB },
        { "alice", "new", "alice", "carol", CAUSE_UNPAIRED },
        { "stranger", "new", "stranger", "bob", CAUSE_INVALID_JOB },
        { "alice", "job", "bob", "alice", CAUSE_DUPLICATE_JOB },
        { "alice", "job", "alice", "bob", CAUSE_DUPLICATE_JOB },
        { "alice", "new", "alice", "bob", CAUSE_NONE },
        { "carol", "new", "alice", "bob", CAUSE_DUPLICATE_JOB },
        { "carol", "new", "carol", "bob", CAUSE_DUPLICATE_JOB },
        { "dave", "daves", "dave", "bob", CAUSE_INVALID_JOB },
        { "alice", "daves", "dave", "bob", CAUSE_INVALID_JOB },
        { RIG_MASTER, "daves", "alice", "bob", CAUSE_INVALID_JOB },
        { RIG_MASTER, "daves", "dave", "bob", CAUSE_NONE },
    };

    begin();
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(json_release)
        json_t *message = proposal(cases[i].id, cases[i].initiator, cases[i].partner);

        if (rig_receive(bob, cases[i].sender, message) != cases[i].refusal)
            fail_msg("case %zu", i);
    }
}

static void a_master_takes_a_partners_jobs_only_for_its_lites(UNUSED void **state)
{
    static const struct {
        const char *initiator, *partner;
        enum cause refusal;
    } cases[] = {
        { "dave", "bob", CAUSE_INVALID_JOB }, /* a lite only submits, through the API */
        { "bob", RIG_MASTER, CAUSE_UNPAIRED },
        { "bob", "alice", CAUSE_UNPAIRED },
        { "bob", "dave", CAUSE_NONE },
    };

    begin();
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO(json_release) json_t *message = proposal("new", cases[i].initiator, cases[i].partner);

        assert_int_equal(rig_receive(hub, cases[i].initiator, message), cases[i].refusal);
    }
}

static void a_malformed_message_writes_nothing(UNUSED void **state)
{
    static const char *const edits[][2] = {
        { "type", "'grant'" },  { "type", "'brief'" },  { "type", "'status'" },
        { "type", NULL },       { "job", "'another'" }, { "job", "'a/b'" },
        { "job", NULL },        { "uid", "'1'" },       { "spec", "7" },
        { "spec/tasks", "[]" }, { "state", "7" },       { "tasks", "7" },
        { "sequence", "-1" },   { "attempt", NULL },    { "to", NULL },
        { "to", "['carol']" },
    };

    begin();
    for (size_t i = 0; i < ARRAY_SIZE(edits); i++) {
        AUTO(json_release) json_t *message = proposal("theirs", "alice", "bob");

        sample_edit(message, edits[i][0], edits[i][1]);
        assert_int_equal(rig_receive(bob, "alice", message), CAUSE_INVALID_JOB);
    }
}

static void a_job_cannot_claim_to_be_ours_or_vouched_for(UNUSED void **state)
{
    begin();
    bob->config.approve_workloads = true;
    assert_int_equal(alice_says("'own': true, 'vouched': true, 'on_worker': true"), CAUSE_NONE);
    rig_settle();
    assert_int_equal(consent_of(rig_doc(bob, KIND_CONSENT, "theirs/bob")), CONSENT_AWAITING);
    assert_null(json_object_get(theirs(), "vouched"));
}

static void later_messages_move_the_state_and_never_the_spec_or_the_keys(UNUSED void **state)
{
    begin();
    assert_int_equal(alice_says(""), CAUSE_NONE);

    AUTO(json_release) json_t *agreed = json_deep_copy(theirs());
    AUTO(json_release) json_t *message = proposal("theirs", "alice", "bob");
    sample_edit(message, "spec/tasks/0/parties/1/inputs/0/table", "'salaries'");
    sample_edit(message, "fingerprints", "{'alice': 'another-key'}");
    sample_edit(message, "to", "['alice', 'bob']");
    sample_edit(message, "state", "'AwaitingApproval'");
    assert_int_equal(rig_receive(bob, "alice", message), CAUSE_NONE);
    sample_edit(agreed, "state", "'AwaitingApproval'");
    sample_edit(agreed, "sequence", "2");
    assert_true(json_equal(theirs(), agreed));

    assert_int_equal(alice_says("'uid': " OTHER_UID), CAUSE_DUPLICATE_JOB);
}

static void repeated_and_late_messages_do_nothing(UNUSED void **state)
{
    static const char *const sequences[] = { "'sequence': 5", "'sequence': 5", "'sequence': 4",
                                             "'sequence': 0", "'sequence': 6" };

    begin();
    for (size_t i = 0; i < ARRAY_SIZE(sequences); i++) {
        assert_int_equal(alice_says(sequences[i]), CAUSE_NONE);
        assert_int_equal(bob->wrote, i == 0 || i == 4);
        assert_int_equal(rig_tell(bob, "alice", sequences[i]), CAUSE_NONE);
        assert_int_equal(bob->wrote, i == 0 || i == 4);
    }
}

static void a_final_state_is_not_changed_even_in_the_archive(UNUSED void **state)
{
    static const char *const finals[] = { "'state': 'Succeeded'", "'state': 'Cancelled'",
                                          "'state': 'ApprovalReject'" };

    for (size_t i = 0; i < ARRAY_SIZE(finals); i++) {
        begin();
        assert_int_equal(alice_says(finals[i]), CAUSE_NONE);

        enum job_state final = job_state_of(theirs());
        for (int archived = 0; archived < 2; archived++) {
            alice_says("'state': 'Pending', 'attempt': 2");
            alice_says(finals[(i + 1) % ARRAY_SIZE(finals)]);
            assert_int_equal(job_state_of(theirs()), final);
            assert_int_equal(attempt_of(theirs()), 1);
            rig_settle();
            assert_null(docs_get(&bob->store.live, KIND_JOB, "theirs"));
        }
    }
}

static void a_job_goes_back_only_in_a_new_attempt(UNUSED void **state)
{
    begin();
    assert_int_equal(alice_says("'state': 'Failed'"), CAUSE_NONE);
    rig_settle();
    assert_int_equal(alice_says("'state': 'Running'"), CAUSE_INVALID_JOB);
    assert_int_equal(alice_says("'state': 'Pending', 'attempt': 2"), CAUSE_NONE);
    assert_int_equal(alice_says("'state': 'Failed'"), CAUSE_INVALID_JOB);
    assert_int_equal(job_state_of(docs_body(&bob->store.live, KIND_JOB, "theirs")), JOB_PENDING);
}

static void a_report_counts_only_for_its_sender_and_a_job_that_we_asked_it_for(UNUSED void **state)
{
    static const struct {
        const char *sender, *members;
        enum cause refusal;
    } cases[] = {
        { "carol", GIVEN, CAUSE_INVALID_JOB },
        { "carol", "'speaker': 'alice'", CAUSE_INVALID_JOB },
        { "alice", "'speaker': 'bob'", CAUSE_INVALID_JOB },
        { "alice", "'speaker': 'dave'", CAUSE_INVALID_JOB },
        { "alice", "'speaker': '" RIG_WORKER "'", CAUSE_INVALID_JOB },
        { "alice", "'speaker': 'alice+/x'", CAUSE_INVALID_JOB },
        { "alice", "'speaker': null", CAUSE_INVALID_JOB },
        { "alice", "'tasks': {'u': {'state': 'succeeded'}}", CAUSE_INVALID_JOB },
        { "alice", "'attempt': 2", CAUSE_INVALID_JOB },
        { "alice", "'job': 'theirs'", CAUSE_INVALID_JOB },
        { "alice", "'job': 'unheard-of'", CAUSE_DELETED },
        { "alice", "'uid': " OTHER_UID, CAUSE_INVALID_JOB },
        { "dave", GIVEN, CAUSE_INVALID_JOB },
        { RIG_MASTER, "'speaker': 'alice'", CAUSE_INVALID_JOB },
        { RIG_MASTER, "'speaker': 'dave'", CAUSE_NONE },
        { "alice", GIVEN ", 'sequence': 2", CAUSE_NONE },
    };

    begin();
    assert_int_equal(alice_says(""), CAUSE_NONE);
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        if (rig_tell(bob, cases[i].sender, cases[i].members) != cases[i].refusal)
            fail_msg("%s says %s", cases[i].sender, cases[i].members);
    assert_json(rig_part(bob, KIND_REPORT, "alice"),
                "{'speaker': 'alice', 'attempt': 1, 'sequence': 2, 'serial': 0, " GIVEN ","
                " 'tasks': {}}");
    assert_int_equal(docs_of_kind(&bob->store.all, KIND_REPORT)->count, 2);
}

static void a_master_or_a_worker_may_stop_a_job_but_gives_no_consent(UNUSED void **state)
{
    begin();
    assert_int_equal(rig_tell(bob, "alice", GIVEN), CAUSE_NONE);
    assert_int_equal(rig_tell(bob, RIG_MASTER, GIVEN), CAUSE_NONE);
    assert_int_equal(rig_tell(bob, RIG_MASTER, GIVEN ", 'speaker': 'dave+0123456789ab'"),
                     CAUSE_NONE);
    rig_settle();
    assert_string_equal(rig_state(bob), "Pending");
    rig_tell(bob, RIG_MASTER, "'speaker': 'dave+0123456789ab', 'request': 'stop', 'serial': 1");
    rig_settle();
    assert_string_equal(rig_state(bob), "Failed dave stopped");
}

static void a_peer_cannot_invent_speakers_without_end(UNUSED void **state)
{
    begin();
    for (int i = 0; i <= JOB_MAX_PARTIES; i++) {
        AUTO(buf_release) struct buf members = { 0 };

        buf_printf(&members, "'speaker': 'alice+%012d'", i);
        assert_int_equal(rig_tell(bob, "alice", buf_text(&members)),
                         i < JOB_MAX_PARTIES ? CAUSE_NONE : CAUSE_INVALID_JOB);
    }
    assert_int_equal(rig_tell(bob, RIG_MASTER, "'speaker': 'dave'"), CAUSE_NONE);
}

static void a_later_holder_of_a_name_cannot_speak_in_older_jobs(UNUSED void **state)
{
    begin();
    assert_int_equal(alice_says(""), CAUSE_NONE);
    memory_store_put(&bob->store, KIND_PEER, "alice", NULL, test_json("{'fingerprint': 'new'}"));
    assert_int_equal(alice_says(""), CAUSE_DUPLICATE_JOB);
    assert_int_equal(rig_tell(bob, "alice", GIVEN), CAUSE_INVALID_JOB);
}

static void one_peer_at_its_limit_of_open_jobs_does_not_block_another(UNUSED void **state)
{
    for (int by_size = 0; by_size < 2; by_size++) {
        begin();

        AUTO(json_release) json_t *carols = proposal("carols", "carol", "bob");
        for (int i = 0; i < (by_size ? 1 : JOBS_OPEN_MAX); i++)
            memory_store_put(&bob->store, KIND_JOB, hex_random(8).text, "alice",
                             json_pack("{si}", "spec_bytes", by_size * JOBS_OPEN_MAX_BYTES));
        assert_int_equal(alice_says(""), CAUSE_TOO_MANY_JOBS);
        assert_int_equal(rig_receive(bob, "carol", carols), CAUSE_NONE);
    }
}

static void a_probe_says_whether_an_id_is_taken_and_stores_nothing(UNUSED void **state)
{
    begin();
    assert_int_equal(rig_tell(bob, "carol", "'type': 'probe'"), CAUSE_DUPLICATE_JOB);
    assert_int_equal(rig_tell(bob, "carol", "'type': 'probe', 'job': 'free'"), CAUSE_NONE);
    assert_false(bob->wrote);
    assert_int_equal(rig_tell(bob, "dave", "'type': 'probe'"), CAUSE_INVALID_JOB);
}

static void a_refusal_stands_as_the_peers_last_report(UNUSED void **state)
{
    begin();
    rig_tell(bob, "alice", GIVEN ", 'sequence': 2");

    AUTO(round_release) struct round round = memory_store_round(&bob->store, "bob", "alice", 2000);
    json_t *sent =
        json_object_get(rig_doc(bob, KIND_OUTBOX, "job/" SAMPLE_UID "/alice/"), "message");
    inbound_rules.on_refusal(&round, sent, CAUSE_DUPLICATE_JOB);
    assert_true(memory_store_commit(&bob->store, &round.txn));
    assert_true(rig_tell(bob, "alice", GIVEN ", 'sequence': 2") == CAUSE_NONE && !bob->wrote);
    rig_settle();
    assert_string_equal(rig_state(bob), "Failed alice duplicate_job");
}

static void only_a_job_that_we_have_may_come_without_its_spec(UNUSED void **state)
{
    begin();
    for (int known = 0; known < 2; known++) {
        AUTO(json_release) json_t *message = proposal("theirs", "alice", "bob");

        sample_edit(message, "spec", NULL);
        assert_int_equal(rig_receive(bob, "alice", message), known ? CAUSE_NONE : CAUSE_DELETED);
        assert_int_equal(bob->wrote, known);
        assert_int_equal(alice_says(""), CAUSE_NONE);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_peer_proposes_only_its_own_jobs_in_which_we_take_part),
        cmocka_unit_test(a_master_takes_a_partners_jobs_only_for_its_lites),
        cmocka_unit_test(a_malformed_message_writes_nothing),
        cmocka_unit_test(a_job_cannot_claim_to_be_ours_or_vouched_for),
        cmocka_unit_test(later_messages_move_the_state_and_never_the_spec_or_the_keys),
        cmocka_unit_test(repeated_and_late_messages_do_nothing),
        cmocka_unit_test(a_final_state_is_not_changed_even_in_the_archive),
        cmocka_unit_test(a_job_goes_back_only_in_a_new_attempt),
        cmocka_unit_test(a_report_counts_only_for_its_sender_and_a_job_that_we_asked_it_for),
        cmocka_unit_test(a_master_or_a_worker_may_stop_a_job_but_gives_no_consent),
        cmocka_unit_test(a_peer_cannot_invent_speakers_without_end),
        cmocka_unit_test(a_later_holder_of_a_name_cannot_speak_in_older_jobs),
        cmocka_unit_test(one_peer_at_its_limit_of_open_jobs_does_not_block_another),
        cmocka_unit_test(a_probe_says_whether_an_id_is_taken_and_stores_nothing),
        cmocka_unit_test(a_refusal_stands_as_the_peers_last_report),
        cmocka_unit_test(only_a_job_that_we_have_may_come_without_its_spec),
    };

    return cmocka_run_group_tests(tests, NULL, rig_reset);
}
