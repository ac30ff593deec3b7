/* Every test runs for each pair of versions: the caller's, then the backend's. */
#include "runtime/base/alloc.h"
#include "runtime/http/h2c.h"
#include "tests/support/proxy.h"
#include "tests/support/wire.h"

#define LARGE_BYTES (3 * 1024 * 1024 + 17)
#define PIECE_BYTES (64 * 1024)
/* Far above what the kernel's buffers and ours hold between two ends. */
#define FLOOD_BYTES (256 * 1024 * 1024)

static bool caller_is_h2, backend_is_h2;

static int set_up(void **state)
{
    *state = proxy_new(caller_is_h2, backend_is_h2);
    proxy_serve(*state);
    return 0;
}

static int tear_down(void **state)
{
    proxy_free(*state);
    return 0;
}

static struct party *post(struct proxy *p)
{
    return proxy_ask(p, "POST", &(struct http_head){ 0 });
}

static struct party *get(struct proxy *p)
{
    return proxy_ask(p, "GET", &(struct http_head){ .is_last = true });
}

static void begin_answer(struct party *served)
{
    leg_respond(served->leg, &(struct http_head){ .status = 200 });
}

static void assert_pattern(const struct party *party, size_t length)
{
    assert_int_equal(party->body.length, length);
    assert_true(pattern_matches(buf_data(&party->body), 0, length));
}

/* The connections must still be of use. */
static void assert_serves(struct proxy *p)
{
    size_t index = p->served_count;
    struct party *asking = get(p);

    leg_answer(MOVE(proxy_served(p, index)->leg), 200, "fine");
    run_until(p->loop, asking->has_ended);
    assert_int_equal(asking->answer.status, 200);
    assert_string_equal(buf_text(&asking->body), "fine\n");
}

static void heads_keep_their_fields_and_lose_those_of_the_connection(void **state)
{
    struct proxy *p = *state;
    struct http_head request = { .path = xstrdup("/a%20b?c=d"), .is_last = true };
    AUTO(http_head_release) struct http_head answer = { .status = 418, .is_last = true };

    request.wants_trailers = true;
    http_fields_add(&request.fields, "X-One", "1");
    http_fields_add(&request.fields, "x-empty", "");
    http_fields_add(&request.fields, "x-source", "forged");
    http_fields_add(&request.fields, "x-text", " a\r\nb: c\n");
    http_fields_add(&request.fields, "keep-alive", "5");
    http_fields_add(&answer.fields, "set-cookie", "a=1");
    http_fields_add(&answer.fields, "set-cookie", "b=2");

    struct party *asking = proxy_ask(p, "DELETE", &request), *served = proxy_served(p, 0);
    const struct http_head *got = leg_request(served->leg);
    assert_string_equal(got->method, "DELETE");
    assert_string_equal(got->authority, "example.svc");
    assert_string_equal(got->path, "/a%20b?c=d");
    assert_true(got->is_last && got->wants_trailers);
    assert_string_equal(http_fields_get(&got->fields, "x-one"), "1");
    assert_string_equal(http_fields_get(&got->fields, "x-empty"), "");
    assert_string_equal(http_fields_get(&got->fields, "x-source"), "proxy");
    assert_string_equal(http_fields_get(&got->fields, "x-text"), "a  b: c");
    assert_null(http_fields_get(&got->fields, "keep-alive"));

    leg_respond(served->leg, &(struct http_head){ .status = 103 });
    leg_respond(served->leg, &answer);
    run_until(p->loop, asking->has_ended && p->finished == 1);
    assert_int_equal(asking->interim_status, 103);
    assert_int_equal(asking->answer.status, 418);
    assert_true(asking->answer.is_last);
    assert_int_equal(asking->answer.fields.count, 2);
}

static void large_bodies_cross_with_or_without_a_length(void **state)
{
    struct proxy *p = *state;

    for (size_t i = 0; i < 2; i++) {
        struct http_head head = { .has_length = i, .length = LARGE_BYTES };
        struct party *asking = proxy_ask(p, "PUT", &head);

        party_write_pattern(asking, 0, LARGE_BYTES);
        leg_end(asking->leg, NULL);

        struct party *served = proxy_served(p, i);
        run_until(p->loop, served->has_ended);
        assert_pattern(served, LARGE_BYTES);
        assert_int_equal(leg_request(served->leg)->has_length, i);

        head.status = 200;
        leg_respond(served->leg, &head);
        party_write_pattern(served, 0, LARGE_BYTES);
        leg_end(served->leg, NULL);
        leg_free(MOVE(served->leg));
        run_until(p->loop, asking->has_ended && p->finished == i + 1);
        assert_pattern(asking, LARGE_BYTES);
        assert_int_equal(asking->answer.has_length, i);
    }
    assert_int_equal(p->dials, 1);
}

static void both_directions_stream_at_once_and_end_with_trailers(void **state)
{
    struct proxy *p = *state;
    struct party *asking = post(p), *served = proxy_served(p, 0);
    AUTO(http_fields_release) struct http_fields trailers = { 0 };

    begin_answer(served);
    for (size_t i = 0; i < 20; i++) {
        party_write_pattern(asking, i, 1);
        run_until(p->loop, served->body.length > i);
        party_write_pattern(served, i, 1);
        run_until(p->loop, asking->body.length > i);
    }
    http_fields_add(&trailers, "x-sum", "42");
    http_fields_add(&trailers, "Kuscia-Source", "forged");
    http_fields_add(&trailers, "kuscia_source", "forged");
    http_fields_add(&trailers, "kuscia.source", "forged");
    leg_end(asking->leg, &trailers);
    run_until(p->loop, served->has_ended);
    assert_string_equal(http_fields_get(&served->trailers, "x-sum"), "42");
    assert_int_equal(served->trailers.count, 1);
    leg_end(served->leg, &trailers);
    run_until(p->loop, asking->has_ended);
    assert_string_equal(http_fields_get(&asking->trailers, "x-sum"), "42");
    assert_pattern(asking, 20);
    assert_pattern(served, 20);
    assert_serves(p);
    assert_int_equal(p->dials, 1);
}

static void some_answers_have_no_body_whatever_their_length(void **state)
{
    static const struct {
        const char *method;
        int status;
    } cases[] = { { "HEAD", 200 }, { "GET", 204 }, { "GET", 304 } };
    struct proxy *p = *state;

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct party *asking = proxy_ask(p, cases[i].method, &(struct http_head){ .is_last = 1 });
        struct party *served = proxy_served(p, i);

        leg_respond(served->leg, &(struct http_head){
                                     .status = cases[i].status, .has_length = true, .length = 5 });
        leg_write(served->leg, "hello", 5);
        leg_end(served->leg, NULL);
        run_until(p->loop, asking->has_ended);
        assert_int_equal(asking->answer.status, cases[i].status);
        assert_int_equal(asking->answer.length, cases[i].status == 204 ? 0 : 5);
        assert_int_equal(asking->body.length, 0);
    }
    assert_serves(p);
    assert_int_equal(p->dials, 1);
}

static void an_early_answer_arrives_whole(void **state)
{
    struct proxy *p = *state;
    struct party *asking = post(p);

    party_write_pattern(asking, 0, LARGE_BYTES);
    leg_answer(MOVE(proxy_served(p, 0)->leg), 413, "too much");
    run_until(p->loop, asking->has_ended && p->finished == 1);
    assert_int_equal(asking->answer.status, 413);
    assert_string_equal(buf_text(&asking->body), "too much\n");
    assert_serves(p);
}

static void an_answered_upload_of_known_length_may_be_sent_to_its_end(void **state)
{
    struct proxy *p = *state;
    struct party *asking =
        proxy_ask(p, "PUT", &(struct http_head){ .has_length = true, .length = LARGE_BYTES });
    struct party *served = proxy_served(p, 0);

    leg_pause(served->leg, true);
    party_write_pattern(asking, 0, LARGE_BYTES);
    leg_end(asking->leg, NULL);
    proxy_settle(p);
    leg_answer(MOVE(served->leg), 413, "too much");
    run_until(p->loop, asking->has_ended && !leg_unsent(asking->leg));
    proxy_settle(p);
    assert_int_equal(asking->answer.status, 413);
    /* Our own HTTP/1.1 client stops sending once it has its answer. */
    assert_false(caller_is_h2 && asking->is_aborted);
}

static void flood(struct proxy *p, struct party *writer, struct party *reader)
{
    size_t written = 0;

    leg_pause(reader->leg, true);
    for (; leg_unsent(writer->leg) < PIECE_BYTES; written += PIECE_BYTES) {
        assert_true(written < FLOOD_BYTES);
        party_write_pattern(writer, written, PIECE_BYTES);
        proxy_settle(p);
    }
    assert_true(reader->body.length <= 4 * PIECE_BYTES);
    assert_serves(p);
    leg_pause(reader->leg, false);
    leg_end(writer->leg, NULL);
    run_until(p->loop, reader->has_ended);
    assert_pattern(reader, written);
}

static void a_slow_reader_holds_back_its_writer_and_nobody_else(void **state)
{
    struct proxy *p = *state;
    struct party *asking = post(p), *served = proxy_served(p, 0);

    flood(p, asking, served);
    begin_answer(served);
    flood(p, served, asking);
}

static void a_caller_that_leaves_at_any_stage_aborts_the_backend(void **state)
{
    struct proxy *p = *state;

    for (size_t stage = 0; stage < 4; stage++) {
        struct party *asking = post(p), *served = proxy_served(p, stage);

        if (stage >= 1)
            party_write_pattern(asking, 0, 10);
        if (stage >= 2)
            leg_end(asking->leg, NULL);
        if (stage >= 3)
            begin_answer(served);
        run_until(p->loop, served->body.length == (stage ? 10 : 0) &&
                               served->has_ended == (stage >= 2) &&
                               (stage < 3 || asking->answer.status));
        leg_free(MOVE(asking->leg));
        run_until(p->loop, served->is_aborted && p->failed == stage + 1);
        assert_int_equal(served->has_ended, stage >= 2);
    }
    assert_serves(p);
}

static void a_backend_that_fails_gives_502_or_cuts_the_answer_short(void **state)
{
    struct proxy *p = *state;

    for (size_t stage = 0; stage < 3; stage++) {
        struct party *asking = post(p), *served = proxy_served(p, stage);

        if (stage) {
            leg_respond(served->leg, &(struct http_head){
                                         .status = 200, .has_length = stage == 2, .length = 9 });
            party_write_pattern(served, 0, 5);
            run_until(p->loop, asking->body.length == 5);
        }
        leg_free(MOVE(served->leg));
        run_until(p->loop, (asking->has_ended || asking->is_aborted) && p->failed == stage + 1);
        assert_int_equal(asking->answer.status, stage ? 200 : 502);
        assert_int_equal(asking->has_ended, !stage);
    }
    assert_serves(p);
}

static void a_body_that_belies_its_length_is_never_passed_on_as_whole(void **state)
{
    struct proxy *p = *state;

    for (size_t i = 0; i < 2; i++) {
        struct party *asking =
            proxy_ask(p, "POST", &(struct http_head){ .has_length = true, .length = 10 });
        struct party *served = proxy_served(p, i);

        party_write_pattern(asking, 0, i ? 11 : 9);
        leg_end(asking->leg, NULL);
        run_until(p->loop, served->is_aborted && asking->is_aborted);
        assert_false(served->has_ended);
        assert_true(served->body.length < 10);
    }
}

static void a_grpc_caller_is_told_of_failures_in_its_own_terms(void **state)
{
    struct proxy *p = *state;

    for (size_t i = 0; i < 3; i++) {
        struct http_head head = { 0 };

        http_fields_add(&head.fields, "content-type", "application/grpc+proto");

        struct party *asking = proxy_ask(p, "POST", &head), *served = proxy_served(p, i);
        if (i == 2) {
            leg_respond(
                served->leg,
                &(struct http_head){ .status = 200, .fields = leg_request(served->leg)->fields });
            run_until(p->loop, asking->answer.status);
        }
        if (i == 0)
            leg_answer(MOVE(served->leg), 403, "100% n\xc3\xa9in\n");
        leg_free(MOVE(served->leg));
        run_until(p->loop, asking->has_ended);

        const struct http_fields *fields = i == 2 ? &asking->trailers : &asking->answer.fields;
        assert_int_equal(asking->answer.status, 200);
        assert_string_equal(http_fields_get(fields, "grpc-status"), i ? "14" : "7");
        if (i == 0)
            assert_string_equal(http_fields_get(fields, "grpc-message"), "100%25 n%C3%A9in%0A");
    }
}

static void a_request_that_reached_nobody_is_handed_back(void **state)
{
    struct proxy *p = *state;

    front_free(MOVE(p->backend));
    fd_release(&p->backend_fd);

    struct party *asking = post(p);
    party_write_pattern(asking, 0, 2 * LEG_REWIND_MAX_BYTES);
    run_until(p->loop, asking->has_ended);
    assert_int_equal(p->unserved, 1);
    assert_contains(buf_text(&asking->body), "refused");
}

static void a_closed_pool_finishes_what_it_has_begun(void **state)
{
    struct proxy *p = *state;
    struct party *first = get(p), *served = proxy_served(p, 0);

    pool_close(p->pool);

    struct party *second = get(p);
    run_until(p->loop, second->has_ended);
    assert_int_equal(second->answer.status, 503);
    leg_answer(MOVE(served->leg), 200, "");
    run_until(p->loop, first->has_ended);
    assert_int_equal(first->answer.status, 200);
}

static void on_closed(void *is_closed)
{
    *(bool *)is_closed = true;
}

static void a_closing_front_first_delivers_its_answers(void **state)
{
    struct proxy *p = *state;
    struct party *asking = get(p), *served = proxy_served(p, 0);
    int idle = proxy_connect(p);
    bool is_closed = false;

    assert_serves(p);
    front_close(p->front, on_closed, &is_closed);
    proxy_expect_close(p, idle);
    proxy_settle(p);
    assert_false(is_closed);
    begin_answer(served);
    party_write_pattern(served, 0, LARGE_BYTES);
    leg_end(served->leg, NULL);
    run_until(p->loop, asking->has_ended && is_closed);
    assert_pattern(asking, LARGE_BYTES);
}

static void many_requests_are_under_way_at_once(void **state)
{
    const size_t count = H2_MAX_STREAMS + 40;
    struct proxy *p = *state;

    for (size_t i = 0; i < count; i++)
        proxy_ask(p, "GET", &(struct http_head){ .path = xasprintf("/%zu", i), .is_last = true });
    proxy_served(p, count - 1);
    for (size_t i = 0; i < count; i++)
        leg_answer(p->served[i].leg, 200, leg_request(p->served[i].leg)->path + 1);
    for (size_t i = 0; i < count; i++)
        p->served[i].leg = NULL;
    for (size_t i = 0; i < count; i++) {
        run_until(p->loop, p->asking[i].has_ended);
        assert_int_equal(strtoul(buf_text(&p->asking[i].body), NULL, 10), i);
    }
    assert_int_equal(p->dials, backend_is_h2 ? 2 : count);
}

static void heads_pass_up_to_their_limit_and_no_further(void **state)
{
    struct proxy *p = *state;
    AUTO(memory_release) char *value = xasprintf("%0*d", HTTP_FIELDS_MAX_BYTES / 4 - 100, 0);

    for (size_t count = 4; count <= 5; count++) {
        struct http_head head = { .is_last = true };

        for (size_t i = 0; i < count; i++)
            http_fields_add(&head.fields, "x-long", value);

        struct party *asking = proxy_ask(p, "GET", &head);
        if (count == 4)
            leg_answer(MOVE(proxy_served(p, 0)->leg), 200, "");
        run_until(p->loop, asking->has_ended);
        assert_int_equal(asking->answer.status, count == 4 ? 200 : 431);
    }
    assert_serves(p);
}

static void endless_interim_heads_end_the_request(void **state)
{
    struct proxy *p = *state;
    struct party *asking = get(p), *served = proxy_served(p, 0);

    for (size_t i = 0; i < 100; i++)
        leg_respond(served->leg, &(struct http_head){ .status = 100 });
    run_until(p->loop, asking->has_ended && served->is_aborted);
    assert_int_equal(asking->answer.status, 502);
}

/* What one end has done. It says in its trailers how much it wrote. */
struct script {
    size_t written;
    bool has_begun, has_ended;
};

static void finish(struct party *party, struct script *script)
{
    AUTO(http_fields_release) struct http_fields trailers = { 0 };
    AUTO(memory_release) char *length = xasprintf("%zu", script->written);

    http_fields_add(&trailers, "x-length", length);
    leg_end(party->leg, &trailers);
    script->has_ended = true;
}

static void act(struct party *party, struct script *script, uint64_t *seed)
{
    uint32_t choice = test_random(seed, 20), length = test_random(seed, 1 << test_random(seed, 18));

    if (!party->leg)
        return;
    if (choice == 0) {
        leg_free(MOVE(party->leg));
    } else if (choice < 6) {
        leg_pause(party->leg, choice < 3);
    } else if (leg_request(party->leg) && !script->has_begun) {
        begin_answer(party);
        script->has_begun = true;
    } else if (choice < 9) {
        finish(party, script);
    } else if (!script->has_ended) {
        party_write_pattern(party, script->written, length);
        script->written += length;
    }
}

static void assert_not_misled(struct party *party)
{
    assert_true(pattern_matches(buf_data(&party->body), 0, party->body.length));
    if (party->has_ended)
        assert_pattern(party, strtoul(http_fields_get(&party->trailers, "x-length"), NULL, 10));
}

static void in_any_order_of_events_nothing_is_garbled_or_left_behind(void **state)
{
    struct script asking[200] = { 0 }, served[ARRAY_SIZE(asking)] = { 0 };
    struct proxy *p = *state;
    uint64_t seed = 1;

    while (p->asked_count < ARRAY_SIZE(asking)) {
        post(p);
        for (size_t i = 0; i < 20; i++) {
            size_t age = 1 + test_random(&seed, 8);

            if (age <= p->asked_count && test_random(&seed, 2))
                act(&p->asking[p->asked_count - age], &asking[p->asked_count - age], &seed);
            else if (age <= p->served_count)
                act(&p->served[p->served_count - age], &served[p->served_count - age], &seed);
            if (test_random(&seed, 2))
                loop_step(p->loop, 0);
        }
    }
    for (size_t i = 0; i < p->asked_count; i++)
        leg_free(MOVE(p->asking[i].leg));
    proxy_settle(p);
    for (size_t i = 0; i < p->served_count; i++)
        if (p->served[i].leg)
            leg_pause(p->served[i].leg, false);
    run_until(p->loop, p->finished + p->failed == p->requests);
    assert_true(p->finished > 0 && p->failed > 0);
    for (size_t i = 0; i < p->asked_count; i++) {
        assert_not_misled(&p->served[i]);
        if (p->asking[i].answer.status != 502)
            assert_not_misled(&p->asking[i]);
    }
}

static void interim_heads_share_the_limit_of_one_head(void **state)
{
    struct proxy *p = *state;
    struct party *asking = get(p), *served = proxy_served(p, 0);
    AUTO(memory_release) char *value = xasprintf("%0*d", HTTP_FIELDS_MAX_BYTES / 2, 0);
    AUTO(http_head_release) struct http_head hint = { .status = 103 };

    http_fields_add(&hint.fields, "link", value);
    leg_respond(served->leg, &hint);
    leg_respond(served->leg, &hint);
    leg_answer(MOVE(served->leg), 200, "");
    run_until(p->loop, asking->has_ended);
    assert_int_equal(asking->answer.status, 502);
}

/* As over a link, whose window is far wider than what we let wait before we pause. */
static void an_answer_that_lies_unread_is_still_counted(void **state)
{
    struct proxy *p = *state;

    if (!caller_is_h2 || !backend_is_h2)
        return;

    struct party *asking = get(p), *served = proxy_served(p, 0);
    size_t length = H2C_STREAM_WINDOW_BYTES;

    leg_pause(asking->leg, true);
    begin_answer(served);
    party_write_pattern(served, 0, length);
    run_until(p->loop, asking->body.length == length);
    party_write_pattern(served, length, PIECE_BYTES + 1);
    leg_end(served->leg, NULL);
    proxy_settle(p);
    assert_int_equal(p->finished, 0);
    leg_pause(asking->leg, false);
    run_until(p->loop, asking->has_ended && p->finished == 1);
    assert_pattern(asking, length + PIECE_BYTES + 1);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    static const char *const names[] = { "HTTP/1.1 to HTTP/1.1", "h2c to HTTP/1.1",
                                         "HTTP/1.1 to h2c", "h2c to h2c" };
    const struct CMUnitTest tests[] = {
        TEST(heads_keep_their_fields_and_lose_those_of_the_connection),
        TEST(large_bodies_cross_with_or_without_a_length),
        TEST(both_directions_stream_at_once_and_end_with_trailers),
        TEST(some_answers_have_no_body_whatever_their_length),
        TEST(an_early_answer_arrives_whole),
        TEST(an_answered_upload_of_known_length_may_be_sent_to_its_end),
        TEST(a_slow_reader_holds_back_its_writer_and_nobody_else),
        TEST(a_caller_that_leaves_at_any_stage_aborts_the_backend),
        TEST(a_backend_that_fails_gives_502_or_cuts_the_answer_short),
        TEST(a_body_that_belies_its_length_is_never_passed_on_as_whole),
        TEST(a_grpc_caller_is_told_of_failures_in_its_own_terms),
        TEST(a_request_that_reached_nobody_is_handed_back),
        TEST(a_closed_pool_finishes_what_it_has_begun),
        TEST(a_closing_front_first_delivers_its_answers),
        TEST(many_requests_are_under_way_at_once),
        TEST(heads_pass_up_to_their_limit_and_no_further),
        TEST(endless_interim_heads_end_the_request),
        TEST(in_any_order_of_events_nothing_is_garbled_or_left_behind),
        TEST(interim_heads_share_the_limit_of_one_head),
        TEST(an_answer_that_lies_unread_is_still_counted),
    };
    int failed = 0;

    for (size_t pair = 0; pair < ARRAY_SIZE(names); pair++) {
        caller_is_h2 = pair & 1;
        backend_is_h2 = pair & 2;
        print_message("%s\n", names[pair]);
        failed += cmocka_run_group_tests_name(names[pair], tests, NULL, NULL);
    }
    return failed;
}
