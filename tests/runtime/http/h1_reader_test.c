#include "runtime/http/h1_reader.h"

#include "runtime/http/h1_writer.h"
#include "tests/support/test.h"

#define ROUNDS 4000

static const char requests[] =
    "GET /a?b HTTP/1.1\r\nHost: h\r\nX-Empty:\r\nX-Padded: \t v \r\n\r\n"
    "POST http://p:80/c HTTP/1.1\r\nHost: h\r\nContent-Length: 7\r\n\r\n\r\n\r\n \n\r"
    "PUT /d HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\n"
    "3;e=f\r\none\r\nA\r\n0\r\n\r\nthree\r\n0\r\nX-Sum: 1\r\n\r\n"
    "\r\nHEAD /e HTTP/1.0\r\n\r\n";
static const char requests_read[] = "[GET h /a?b x-empty= x-padded=v][]"
                                    "[POST p:80 /c]\r\n\r\n \n\r[]"
                                    "[PUT h /d]one0\r\n\r\nthree[ x-sum=1]"
                                    "[HEAD localhost /e][]";
static const char answers[] = "HTTP/1.1 103 Early Hints\r\nLink: x\r\n\r\n"
                              "HTTP/1.1 304 Not Modified\r\nContent-Length: 9\r\n\r\n"
                              "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
                              "2\r\nhi\r\n0\r\nGrpc-Status: 0\r\n\r\n"
                              "HTTP/1.0 200 OK\r\n\r\nto the end";
static const char answers_read[] = "[103 link=x][][304][][200]hi[ grpc-status=0][200]to the end";

struct reading {
    struct buf notes;                    /* all that was read */
    struct buf rewritten;                /* the requests, as we would send them on */
    size_t whole_notes, whole_rewritten; /* up to the end of the last whole message */
    struct h1_writer writer;
    bool has_failed;
};

static void reading_release(struct reading *reading)
{
    buf_release(&reading->notes);
    buf_release(&reading->rewritten);
}

static void note_fields(struct reading *reading, const struct http_fields *fields)
{
    HTTP_FOREACH(field, fields)
        if (!http_field_is_hop_by_hop(&field))
            buf_printf(&reading->notes, " %s=%s", field.name, field.value);
    buf_append_text(&reading->notes, "]");
}

static void note_head(struct reading *reading, const struct http_head *head)
{
    if (head->status) {
        buf_printf(&reading->notes, "[%d", head->status);
    } else {
        buf_printf(&reading->notes, "[%s %s %s", head->method, http_request_host(head), head->path);
        h1_write_request(&reading->writer, &reading->rewritten, head);
    }
    note_fields(reading, &head->fields);
}

static void on_body(void *arg, const uint8_t *bytes, size_t length)
{
    struct reading *reading = arg;

    buf_append(&reading->notes, bytes, length);
    h1_write_body(&reading->writer, &reading->rewritten, bytes, length);
}

static void note_end(struct reading *reading, const struct http_fields *trailers)
{
    buf_append_text(&reading->notes, "[");
    note_fields(reading, trailers);
    h1_write_end(&reading->writer, &reading->rewritten, trailers);
    reading->whole_notes = reading->notes.length;
    reading->whole_rewritten = reading->rewritten.length;
}

/* In one piece, if there is no seed. */
static struct reading read_all(llhttp_type_t type, const void *bytes, size_t length, uint64_t *seed)
{
    AUTO(h1_reader_release) struct h1_reader reader;
    AUTO(buf_release) struct buf input = { 0 };
    struct reading reading = { 0 };
    enum h1_progress progress;
    struct error err;

    h1_reader_init(&reader, type, on_body, &reading);
    for (size_t at = 0, size; at < length && !reading.has_failed; at += size) {
        size = seed ? 1 + test_random(seed, 1 + test_random(seed, 40)) : length;
        size = MIN(size, length - at);
        buf_append(&input, (const char *)bytes + at, size);
        while ((progress = h1_read(&reader, &input, &err)) > H1_MORE) {
            if (progress == H1_HEAD)
                note_head(&reading, reader.head);
            else
                note_end(&reading, &reader.trailers);
        }
        reading.has_failed = progress == H1_BAD;
    }
    return reading;
}

static void where_input_is_split_makes_no_difference(UNUSED void **state)
{
    for (uint64_t round = 1; round <= ROUNDS; round++) {
        uint64_t seed = round;
        AUTO(reading_release)
        struct reading first = read_all(HTTP_REQUEST, requests, strlen(requests), &seed),
                       second = read_all(HTTP_RESPONSE, answers, strlen(answers), &seed);

        assert_string_equal(buf_text(&first.notes), requests_read);
        assert_string_equal(buf_text(&second.notes), answers_read);
        assert_false(first.has_failed || second.has_failed);
    }
}

static void assert_same_messages(const struct reading *a, const struct reading *b)
{
    assert_int_equal(a->whole_notes, b->whole_notes);
    assert_memory_equal(buf_data(&a->notes), buf_data(&b->notes), a->whole_notes);
}

static void damaged_input_is_refused_or_sent_on_as_it_was_read(UNUSED void **state)
{
    static const char awkward[] = "\r\n\0 \t:;,0a/\x7f\xff";
    size_t refused = 0;

    for (uint64_t round = 1; round <= 5 * ROUNDS; round++) {
        char text[sizeof requests];
        uint64_t seed = round;

        memcpy(text, requests, sizeof text);
        for (uint32_t left = 1 + test_random(&seed, 2); left > 0; left--)
            text[test_random(&seed, sizeof text - 1)] =
                awkward[test_random(&seed, sizeof awkward - 1)];

        AUTO(reading_release)
        struct reading whole = read_all(HTTP_REQUEST, text, sizeof text - 1, NULL),
                       split = read_all(HTTP_REQUEST, text, sizeof text - 1, &seed),
                       again = read_all(HTTP_REQUEST, buf_data(&split.rewritten),
                                        split.whole_rewritten, NULL);
        assert_same_messages(&whole, &split);
        assert_same_messages(&whole, &again);
        assert_false(again.has_failed || split.writer.is_wrong);
        refused += whole.has_failed;
    }
    assert_in_range(refused, ROUNDS, 5 * ROUNDS - ROUNDS / 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(where_input_is_split_makes_no_difference),
        cmocka_unit_test(damaged_input_is_refused_or_sent_on_as_it_was_read),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
