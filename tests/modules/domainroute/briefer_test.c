/* A master's briefer and a lite's reception, on real stores, with the test as the link. */
#include "modules/domainroute/briefer.h"

#include "modules/domainroute/reception.h"
#include "runtime/resource/app_image.h"
#include "runtime/resource/kinds.h"
#include "runtime/resource/machine.h"
#include "runtime/resource/peer.h"
#include "runtime/service/peers.h"
#include "tests/support/sample.h"
#include "tests/support/test.h"

struct side {
    struct node node;
    struct config config;
    char *folder;
    struct side *other;
    unsigned sent, to_lose;
};

struct fixture {
    struct loop *loop;
    struct side hub, alice;
    struct briefer *briefer;
    struct reception *reception;
    struct link_watch watch;
    bool told_briefed;
};

static void carry(void *arg, UNUSED const char *to, json_t *message, struct reply *reply)
{
    struct side *side = arg;

    side->sent++;
    if (side->to_lose > 0) {
        side->to_lose--;
        reply_error(reply, ERROR_UNAVAILABLE, "lost");
    } else {
        peers_deliver(side->other->node.peers, side->config.domain, message, reply);
    }
}

static void put(struct side *side, const char *kind, const char *id, const char *parent,
                json_t *body)
{
    AUTO(answer_release) struct answer answer = { 0 };
    struct txn txn = { 0 };

    txn_overwrite(&txn, kind, id, parent, body);
    store_commit(side->node.store, &txn, answer_expect(&answer, side->node.loop));
    run_until(side->node.loop, answer.came);
}

static void side_open(struct side *side, struct loop *loop, char *domain, struct side *other)
{
    struct error err;

    *side = (struct side){ .config.domain = domain, .folder = test_folder(), .other = other };
    side->node = (struct node){ .loop = loop,
                                .config = &side->config,

                                .peers = peers_new() };
    assert_ok(store_open(loop, side->folder, &side->node.store, &err));
    peers_set_sender(side->node.peers, carry, side);
}

static void side_close(struct side *side)
{
    store_free(side->node.store);
    peers_free(side->node.peers);
    test_folder_release(&side->folder);
}

static bool is_briefed(const struct fixture *f)
{
    return peers_is_briefed(f->hub.node.peers, "alice");
}

static void on_link(void *arg, UNUSED const char *id)
{
    struct fixture *f = arg;

    f->told_briefed = is_briefed(f);
}

static int set_up(void **state)
{
    static struct fixture f;

    f = (struct fixture){ .loop = test_loop() };
    side_open(&f.hub, f.loop, "hub", &f.alice);
    side_open(&f.alice, f.loop, "alice", &f.hub);
    put(&f.hub, KIND_PEER, "alice", NULL,
        test_json("{'role': 'lite', 'fingerprint': '" SAMPLE_UID SAMPLE_UID "'}"));
    put(&f.alice, KIND_PEER, "hub", PEER_MASTER_PARENT, test_json("{'role': 'master'}"));
    f.briefer = briefer_new(&f.hub.node);
    f.reception = reception_new(&f.alice.node);
    link_watch_start(&f.watch, f.hub.node.peers, on_link, &f);
    peers_set_link(f.alice.node.peers, "hub", "");
    peers_set_link(f.hub.node.peers, "alice", "");
    assert_false(is_briefed(&f));
    run_until(f.loop, f.told_briefed);
    *state = &f;
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *f = *state;

    briefer_free(f->briefer);
    reception_free(f->reception);
    side_close(&f->hub);
    side_close(&f->alice);
    loop_free(f->loop);
    return 0;
}

static void a_lite_is_not_briefed_from_a_new_app_until_it_has_it(void **state)
{
    struct fixture *f = *state;
    AUTO(json_release)
    json_t *request = test_json("{'name': 'a', 'image': {'name': 'host'}, 'deploy_templates': [{"
                                "'name': 't', 'containers': [{'name': 'c', 'command': ['x']}]}]}");
    json_t *app;
    struct error err;

    assert_ok(app_image_parse(request, &app, &err));
    f->hub.to_lose = 2;
    put(&f->hub, KIND_APP, "a", NULL, app);
    assert_false(is_briefed(f));
    run_until(f->loop, is_briefed(f));
    assert_non_null(docs_get(store_live(f->alice.node.store), KIND_APP, "a"));
}

static void a_directory_is_sent_again_for_a_new_link_but_not_for_nothing(void **state)
{
    struct fixture *f = *state;

    put(&f->hub, KIND_PEER, "alice+0123456789ab", "alice", test_json("{'role': 'lite'}"));
    run_until(f->loop, is_briefed(f));
    assert_int_equal(f->hub.sent, 1);

    peers_set_link(f->hub.node.peers, "alice", "restarted");
    peers_set_link(f->hub.node.peers, "alice", "");
    assert_false(is_briefed(f));
    run_until(f->loop, f->told_briefed);
    assert_int_equal(f->hub.sent, 2);
}

static void a_machine_that_is_described_late_reaches_the_master(void **state)
{
    struct fixture *f = *state;

    f->alice.to_lose = 1;
    put(&f->alice, KIND_MACHINE, "alice", NULL, machine_new("host", 1000, 1 << 30, 4));
    run_until(f->loop, docs_get(store_live(f->hub.node.store), KIND_MACHINE, "alice"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_lite_is_not_briefed_from_a_new_app_until_it_has_it,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(
            a_directory_is_sent_again_for_a_new_link_but_not_for_nothing, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_machine_that_is_described_late_reaches_the_master, set_up,
                                        tear_down),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
