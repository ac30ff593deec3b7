#include "runtime/http/h1_backend.h"

#include <linux/sockios.h>
#include <sys/ioctl.h>

#include "runtime/base/alloc.h"
#include "runtime/base/text.h"
#include "runtime/http/h1_reader.h"
#include "runtime/http/h1_writer.h"
#include "runtime/http/leg_driver.h"

struct h1_backend {
    struct stream *stream;
    int fd;
    struct soon *step;
    struct h1_reader reader;
    bool was_used, is_spent;

    struct request {
        struct leg *leg;
        struct h1_writer writer;
        size_t written_bytes;
        bool may_repeat;         /* if the connection fails before any answer */
        bool is_heard, is_final; /* the answer has its first byte; its last head */
        bool awaits_drain;
    } now;
};

static size_t unsent(const void *arg)
{
    return stream_unsent(((const struct h1_backend *)arg)->stream);
}

static void note_output(struct h1_backend *backend, size_t unsent_before)
{
    backend->now.written_bytes += unsent(backend) - unsent_before;
    backend->now.awaits_drain = true;
    if (backend->now.writer.is_wrong)
        soon_schedule(backend->step);
}

static void write_body(void *arg, const void *bytes, size_t length)
{
    struct h1_backend *backend = arg;
    size_t before = unsent(backend);

    h1_write_body(&backend->now.writer, stream_output(backend->stream), bytes, length);
    note_output(backend, before);
}

static void end(void *arg, const struct http_fields *trailers)
{
    struct h1_backend *backend = arg;
    size_t before = unsent(backend);

    h1_write_end(&backend->now.writer, stream_output(backend->stream), trailers);
    note_output(backend, before);
}

static void resume(void *arg, UNUSED size_t length)
{
    stream_pause(((struct h1_backend *)arg)->stream, false);
}

static void drop(void *arg)
{
    struct h1_backend *backend = arg;

    backend->now.leg = NULL;
    backend->is_spent = true;
    soon_schedule(backend->step);
}

static void on_body(void *arg, const uint8_t *bytes, size_t length)
{
    struct h1_backend *backend = arg;

    if (backend->now.leg)
        leg_got_data(backend->now.leg, bytes, length);
}

struct h1_backend *h1_backend_new(struct stream *stream, int fd, struct soon *step)
{
    struct h1_backend *backend = NEW(struct h1_backend);

    *backend = (struct h1_backend){ .stream = stream, .fd = fd, .step = step };
    h1_reader_init(&backend->reader, HTTP_RESPONSE, on_body, backend);
    return backend;
}

void h1_backend_free(struct h1_backend *backend, const struct error *why)
{
    if (!backend)
        return;
    if (backend->now.leg)
        leg_abort(backend->now.leg,
                  backend->now.may_repeat && !backend->now.is_heard ? LEG_DECLINED : LEG_BROKEN,
                  why);
    h1_reader_release(&backend->reader);
    free(backend);
}

bool h1_backend_is_busy(const struct h1_backend *backend)
{
    return backend->now.leg != NULL;
}

void h1_backend_send(struct h1_backend *backend, struct leg *leg, const struct http_head *request)
{
    static const struct leg_driver driver = { NULL, write_body, unsent, end, resume, drop };

    backend->now = (struct request){
        .leg = leg,
        .may_repeat = backend->was_used && http_request_is_idempotent(request),
    };
    backend->was_used = true;
    backend->reader.answers_head = text_equal(request->method, "HEAD");
    h1_write_request(&backend->now.writer, stream_output(backend->stream), request);
    note_output(backend, 0);
    leg_attach(leg, &driver, backend);
}

static void finish_answer(struct h1_backend *backend)
{
    static const struct error early = { ERROR_UNAVAILABLE,
                                        "the backend answered before it had the whole request" };
    struct leg *leg = MOVE(backend->now.leg);
    bool was_sent = backend->now.writer.is_whole && !unsent(backend);

    backend->is_spent |= !was_sent || !backend->reader.keeps_alive;
    if (was_sent)
        leg_detach(leg);
    else
        leg_abort(leg, LEG_BROKEN, &early);
    leg_got_end(leg, &backend->reader.trailers);
}

static int read_answer(struct h1_backend *backend, struct error *err)
{
    struct request *now = &backend->now;
    struct buf *input = stream_input(backend->stream);
    enum h1_progress progress;

    now->is_heard |= input->length > 0;
    while (now->leg && (progress = h1_read(&backend->reader, input, err)) != H1_MORE) {
        if (progress == H1_BAD)
            return error_prefix(err, "read the answer");
        if (progress == H1_HEAD) {
            now->is_final = backend->reader.head->status >= 200;
            leg_got_head(now->leg, backend->reader.head);
        } else if (now->is_final && now->leg) {
            finish_answer(backend);
        }
    }
    return 0;
}

int h1_backend_step(struct h1_backend *backend, struct error *err)
{
    struct request *now = &backend->now;

    if (now->awaits_drain && now->leg && !unsent(backend)) {
        now->awaits_drain = false;
        leg_got_sent(now->leg);
    }
    if (now->writer.is_wrong) {
        now->may_repeat = false;
        return error_set(err, ERROR_INVALID, "the request's body does not have its stated length");
    }
    if (read_answer(backend, err) < 0)
        return -1;
    /* Bytes that nobody asked for must not become the answer to the next caller. */
    if (backend->is_spent || stream_input(backend->stream)->length)
        return error_set(err, ERROR_UNAVAILABLE, "the connection cannot be used again");
    stream_pause(backend->stream, now->leg && !leg_wants_input(now->leg));
    return 0;
}

/*
 * A FIN acknowledges all that arrived before it. So if none of the request is acknowledged, the
 * backend had closed by the time it came: as servers do with idle connections, at any moment.
 */
static bool closed_before_request(const struct h1_backend *backend)
{
    int unacknowledged;

    return ioctl(backend->fd, SIOCOUTQ, &unacknowledged) == 0 &&
           (size_t)unacknowledged + unsent(backend) >= backend->now.written_bytes;
}

void h1_backend_end(struct h1_backend *backend)
{
    if (backend->now.leg && backend->reader.ends_at_close)
        finish_answer(backend);
    else if (backend->now.leg)
        backend->now.may_repeat |= closed_before_request(backend);
}
