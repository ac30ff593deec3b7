#include "runtime/http/h1_caller.h"

#include "runtime/base/alloc.h"
#include "runtime/base/text.h"
#include "runtime/http/h1_reader.h"
#include "runtime/http/h1_writer.h"
#include "runtime/http/leg_driver.h"

/* Of requests that were sent before their turn. */
#define PIPELINED_MAX_BYTES (16 * 1024)

struct h1_caller {
    struct h1_caller_spec spec;
    struct h1_reader reader;
    enum h1_verdict verdict;
    bool is_closing;

    struct exchange {
        struct leg *leg; /* NULL once it has been freed: the rest of the body is then dropped */
        struct h1_writer writer;
        bool has_head, is_whole;        /* the request */
        bool is_answering, is_answered; /* the answer */
        bool keep_alive, is_head, awaits_drain;
    } now;
};

static struct buf *output(struct h1_caller *caller)
{
    caller->now.awaits_drain = true;
    return stream_output(caller->spec.stream);
}

static void decide(struct h1_caller *caller, enum h1_verdict verdict)
{
    caller->verdict = MAX(caller->verdict, verdict);
    soon_schedule(caller->spec.step);
}

static void note_end(struct h1_caller *caller)
{
    caller->now.is_answered = !caller->now.writer.is_wrong;
    decide(caller, caller->now.is_answered ? H1_GO_ON : H1_CUT);
}

static void respond(void *arg, const struct http_head *head)
{
    struct h1_caller *caller = arg;
    struct exchange *now = &caller->now;
    struct http_head sent = *head;

    if (head->status < 200 && caller->reader.is_old)
        return;
    if (head->status >= 200) {
        /* A caller that was not asked for its body may send it or not, and we cannot tell. */
        bool is_in_doubt = !now->is_whole && leg_request(now->leg)->expects_continue;

        now->keep_alive &= !is_in_doubt && !caller->is_closing;
        now->is_answering = true;
        if (head->is_last && !now->is_head && head->status != 204 && head->status != 304) {
            sent.has_length = true;
            sent.length = 0;
        }
    }
    h1_write_answer(&now->writer, output(caller), &sent, caller->reader.is_old, &now->keep_alive);
    if (head->status >= 200 && head->is_last)
        note_end(caller);
}

static void write_body(void *arg, const void *bytes, size_t length)
{
    struct h1_caller *caller = arg;

    h1_write_body(&caller->now.writer, output(caller), bytes, length);
    if (caller->now.writer.is_wrong)
        decide(caller, H1_CUT);
}

static size_t unsent(const void *arg)
{
    return stream_unsent(((const struct h1_caller *)arg)->spec.stream);
}

static void end(void *arg, const struct http_fields *trailers)
{
    struct h1_caller *caller = arg;

    h1_write_end(&caller->now.writer, output(caller), trailers);
    note_end(caller);
}

static void resume(void *arg, UNUSED size_t length)
{
    stream_pause(((struct h1_caller *)arg)->spec.stream, false);
}

static void drop(void *arg)
{
    struct h1_caller *caller = arg;

    caller->now.leg = NULL;
    decide(caller, caller->now.is_answered ? H1_GO_ON : H1_CUT);
}

static void on_body(void *arg, const uint8_t *bytes, size_t length)
{
    struct h1_caller *caller = arg;

    if (caller->now.leg)
        leg_got_data(caller->now.leg, bytes, length);
}

static void refuse(struct h1_caller *caller, const struct error *err)
{
    struct exchange *now = &caller->now;
    int status = err->code == ERROR_LIMIT ? 431 : err->code == ERROR_REFUSED ? 501 : 400;

    if (now->leg)
        leg_abort(MOVE(now->leg), LEG_BROKEN, err);
    if (!now->is_answering)
        h1_write_refusal(output(caller), status, err->message);
    decide(caller, now->is_answering && !now->is_answered ? H1_CUT : H1_FINISH);
}

static void serve_connect(struct h1_caller *caller)
{
    int status = caller->spec.on_connect(caller->spec.arg, caller->reader.head);

    if (status == 200)
        buf_append_text(output(caller), "HTTP/1.1 200 OK\r\n\r\n");
    else
        h1_write_refusal(output(caller), status, "there is no tunnel to that host");
    decide(caller, status == 200 ? H1_TUNNEL : H1_FINISH);
}

static void serve_request(struct h1_caller *caller)
{
    static const struct leg_driver driver = { respond, write_body, unsent, end, resume, drop };
    struct h1_reader *reader = &caller->reader;

    caller->now = (struct exchange){ .has_head = true,
                                     .keep_alive = reader->keeps_alive,
                                     .is_head = text_equal(reader->head->method, "HEAD") };
    caller->now.leg = leg_new(caller->spec.loop, MOVE(reader->head));
    leg_attach(caller->now.leg, &driver, caller);
    caller->spec.on_request(caller->spec.arg, caller->now.leg);
}

/* False once the input is used up. */
static bool read_some(struct h1_caller *caller)
{
    struct error err;

    switch (h1_read(&caller->reader, stream_input(caller->spec.stream), &err)) {
    case H1_MORE:
        return false;
    case H1_BAD:
        refuse(caller, &err);
        break;
    case H1_HEAD:
        if (text_equal(caller->reader.head->method, "CONNECT"))
            serve_connect(caller);
        else
            serve_request(caller);
        break;
    case H1_END:
        caller->now.is_whole = true;
        if (caller->now.leg)
            leg_got_end(caller->now.leg, &caller->reader.trailers);
        break;
    }
    return true;
}

/* False if there is nothing to do but wait. */
static bool advance(struct h1_caller *caller)
{
    struct exchange *now = &caller->now;

    if (now->is_answered ? !now->keep_alive || caller->is_closing
                         : !now->has_head && caller->is_closing) {
        caller->verdict = H1_FINISH;
        return false;
    }
    if (!now->is_whole)
        return read_some(caller);
    /* The next request waits for this answer to be taken, which bounds what a caller can pile up.
     */
    if (!now->is_answered || unsent(caller))
        return false;
    if (now->leg)
        leg_detach(now->leg);
    *now = (struct exchange){ 0 };
    return true;
}

enum h1_verdict h1_caller_step(struct h1_caller *caller)
{
    struct exchange *now = &caller->now;
    struct stream *stream = caller->spec.stream;

    if (now->awaits_drain && now->leg && !unsent(caller)) {
        now->awaits_drain = false;
        leg_got_sent(now->leg);
    }
    while (caller->verdict == H1_GO_ON && advance(caller))
        continue;
    /* After a whole request we read on, to notice a caller that leaves. */
    stream_pause(stream, now->is_whole ? stream_input(stream)->length > PIPELINED_MAX_BYTES
                                       : now->leg && !leg_wants_input(now->leg));
    return caller->verdict;
}

struct h1_caller *h1_caller_new(const struct h1_caller_spec *spec)
{
    struct h1_caller *caller = NEW(struct h1_caller);

    caller->spec = *spec;
    h1_reader_init(&caller->reader, HTTP_REQUEST, on_body, caller);
    return caller;
}

void h1_caller_free(struct h1_caller *caller, const struct error *why)
{
    if (!caller)
        return;
    if (caller->now.leg && caller->now.is_whole && caller->now.is_answered)
        leg_detach(caller->now.leg);
    else if (caller->now.leg)
        leg_abort(caller->now.leg, LEG_BROKEN, why);
    h1_reader_release(&caller->reader);
    free(caller);
}

void h1_caller_close(struct h1_caller *caller)
{
    caller->is_closing = true;
    soon_schedule(caller->spec.step);
}

bool h1_caller_is_busy(const struct h1_caller *caller)
{
    return caller->now.has_head && !caller->now.is_answered;
}

bool h1_caller_needs_reset(const struct h1_caller *caller)
{
    return caller->now.writer.framing == H1_BY_CLOSE &&
           (!caller->now.is_answered || unsent(caller));
}
