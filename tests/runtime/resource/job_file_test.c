#include "runtime/resource/job_file.h"

#include "runtime/base/alloc.h"
#include "runtime/resource/job_message.h"
#include "tests/support/rig.h"

static struct rig_node *alice, *bob;

static void begin(bool approves)
{
    rig_reset(NULL);
    alice = rig_add("alice", MODE_AUTONOMY);
    bob = rig_add("bob", MODE_AUTONOMY);
    bob->config.approve_workloads = approves;
    rig_submit(alice, "");
}

static size_t count_parts(const struct rig_node *node)
{
    size_t count = 0;

    for (const char *const *kind = job_part_kinds; *kind; kind++)
        count += docs_of_kind(&node->store.all, *kind)->count;
    return count;
}

static struct txn add_order(struct rig_node *node)
{
    AUTO(job_file_release) struct job_file file;
    struct txn txn = { 0 };

    assert_true(job_file_open(&file, &node->store.live, &node->store.all, "job"));
    job_file_put_part(&file, &txn, KIND_ORDER, "new", test_json("{'speaker': 'new'}"));
    return txn;
}

static void a_job_is_folded_into_the_archive_and_comes_back_whole(UNUSED void **state)
{
    begin(false);
    rig_end(bob, "/t/", CAUSE_BAD_INPUT);
    assert_int_equal(count_parts(bob), 0);
    assert_null(docs_get(&bob->store.live, KIND_HISTORY, "job"));

    AUTO(json_release)
    json_t *parts = json_incref(json_object_get(rig_doc(bob, KIND_HISTORY, "job"), "parts"));
    struct txn txn = add_order(bob), rival = add_order(bob);
    assert_true(memory_store_commit(&bob->store, &txn));
    assert_false(memory_store_commit(&bob->store, &rival));
    assert_true(rig_is_live(bob));
    assert_null(rig_doc(bob, KIND_HISTORY, "job"));
    assert_int_equal(count_parts(bob), json_array_size(parts) + 1);
    JSON_FOREACH(part, parts)
        assert_true(json_equal(rig_doc(bob, json_get_text(part, "kind"), json_get_text(part, "id")),
                               json_object_get(part, "body")));
    assert_string_equal(json_get_text(rig_doc(bob, KIND_ASSIGNMENT, "job/1/t/bob//0"), "text"),
                        "private text");
}

static void a_new_part_and_the_putting_away_of_its_job_do_not_both_commit(UNUSED void **state)
{
    for (int part_first = 0; part_first < 2; part_first++) {
        begin(true);

        AUTO(round_release) struct round round = memory_store_round(&bob->store, "bob", "job", 0);
        json_t *ended = job_copy(rig_job(bob));
        job_set_state(ended, JOB_FAILED, 0);
        sample_put_job(&bob->store, ended);
        job_put_away(&round, docs_get(&bob->store.live, KIND_JOB, "job"));

        struct txn part = add_order(bob);
        assert_true(memory_store_commit(&bob->store, part_first ? &part : &round.txn));
        assert_false(memory_store_commit(&bob->store, part_first ? &round.txn : &part));
    }
}

static void a_deleted_job_waits_for_its_engine_and_cannot_be_replayed(UNUSED void **state)
{
    begin(false);

    AUTO(json_release) json_t *replay = job_to_message(rig_job(alice), MESSAGE_JOB, 99, true);
    sample_edit(replay, "to", "['bob']");
    bob->slow_to_stop = true;
    rig_ask(alice, REQUEST_DELETE);
    assert_string_equal(rig_state(bob), "Cancelled alice stopped");
    rig_end(bob, "/t/", CAUSE_STOPPED);
    for (size_t i = 0; i < rig.count; i++) {
        assert_null(rig_job(&rig.nodes[i]));
        assert_null(rig_doc(&rig.nodes[i], KIND_HISTORY, "job"));
        assert_int_equal(count_parts(&rig.nodes[i]), 0);
        assert_non_null(rig_doc(&rig.nodes[i], KIND_LITTER, "job/" SAMPLE_UID));
    }
    assert_int_equal(rig_receive(bob, "alice", replay), CAUSE_DELETED);
    sample_edit(replay, "uid", "'ffffffffffffffffffffffffffffffff'");
    assert_int_equal(rig_receive(bob, "alice", replay), CAUSE_NONE);
}

static void a_restart_fails_at_a_party_that_has_deleted_the_job(UNUSED void **state)
{
    begin(true);
    rig_ask(alice, REQUEST_STOP);
    rig_ask(bob, REQUEST_DELETE);
    rig_ask(alice, REQUEST_RESTART);
    assert_string_equal(rig_state(alice), "Failed bob deleted");
    assert_null(rig_job(bob));
}

static void receive_ended(int count, int config_bytes, bool deleted)
{
    AUTO(memory_release) char *config = xasprintf("%*s", config_bytes, "");

    for (int i = 0; i < count; i++) {
        AUTO(memory_release) char *members = xasprintf("'job_id': 'spam-%d'", i);
        json_t *request = rig_request("alice", members);

        json_set_text(json_array_get(json_object_get(request, "tasks"), 0), "task_input_config",
                      config);

        AUTO(json_release) json_t *job = sample_job(&alice->store, request, 0);
        AUTO(json_release) json_t *message = job_to_message(job, MESSAGE_JOB, 1, true);
        json_object_update_new(message, test_json("{'state': 'Failed', 'to': ['bob']}"));
        json_object_set_new(message, "deleted", json_boolean(deleted));
        assert_int_equal(rig_receive(bob, "alice", message), CAUSE_NONE);
        rig_settle();
    }
}

static void only_so_many_jobs_that_never_had_our_consent_are_kept(UNUSED void **state)
{
    static const struct {
        bool consented;
        int count, config_bytes;
        size_t kept;
    } cases[] = {
        { false, UNCONSENTED_KEPT_MAX, 0, UNCONSENTED_KEPT_MAX },
        { true, UNCONSENTED_KEPT_MAX + 1, 0, UNCONSENTED_KEPT_MAX + 1 },
        { false, 25, 200000, UNCONSENTED_KEPT_MAX_BYTES / 200000 },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        begin(true);
        rig_ask(alice, REQUEST_STOP);
        if (cases[i].consented) {
            rig_ask(alice, REQUEST_RESTART);
            rig_answer(bob, true);
            rig_ask(alice, REQUEST_STOP);
            rig_ask(alice, REQUEST_RESTART);
            rig_ask(alice, REQUEST_STOP);
        }
        receive_ended(cases[i].count, cases[i].config_bytes, false);
        assert_int_equal(rig_job(bob) != NULL, cases[i].consented);
        assert_int_equal(docs_of_kind(&bob->store.all, KIND_JOB)->count, cases[i].kept);
        assert_int_equal(docs_of_kind(&bob->store.all, KIND_HISTORY)->count, cases[i].kept);
    }
}

static void a_job_that_is_open_again_does_not_fall_off_that_list(UNUSED void **state)
{
    begin(true);
    rig_ask(alice, REQUEST_STOP);
    rig_ask(alice, REQUEST_RESTART);
    receive_ended(UNCONSENTED_KEPT_MAX, 0, false);
    assert_string_equal(rig_state(bob), "AwaitingApproval");
}

static void a_tombstone_stays_for_good_only_if_we_took_part_in_its_job(UNUSED void **state)
{
    struct part_id tombstone = job_tombstone("alice", "job", SAMPLE_UID);

    for (int took_part = 0; took_part < 2; took_part++) {
        begin(!took_part);
        rig_ask(alice, REQUEST_DELETE);
        assert_non_null(rig_doc(bob, KIND_TOMBSTONE, tombstone.text));
        bob->config.approve_workloads = true;
        receive_ended(UNCONSENTED_KEPT_MAX, 0, true);
        assert_int_equal(rig_doc(bob, KIND_TOMBSTONE, tombstone.text) != NULL, took_part);
        assert_int_equal(docs_of_kind(&bob->store.all, KIND_TOMBSTONE)->count,
                         UNCONSENTED_KEPT_MAX + took_part);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_job_is_folded_into_the_archive_and_comes_back_whole),
        cmocka_unit_test(a_new_part_and_the_putting_away_of_its_job_do_not_both_commit),
        cmocka_unit_test(a_deleted_job_waits_for_its_engine_and_cannot_be_replayed),
        cmocka_unit_test(a_restart_fails_at_a_party_that_has_deleted_the_job),
        cmocka_unit_test(only_so_many_jobs_that_never_had_our_consent_are_kept),
        cmocka_unit_test(a_job_that_is_open_again_does_not_fall_off_that_list),
        cmocka_unit_test(a_tombstone_stays_for_good_only_if_we_took_part_in_its_job),
    };

    return cmocka_run_group_tests(tests, NULL, rig_reset);
}
